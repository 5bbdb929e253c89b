//! Turns an argument, the result or the class of `this` into labels.

use crate::mono::{Context, Method, Scalar};
use crate::options::Request;

pub const LABELS: [&str; 3] = ["argument", "class", "result"];
pub const OVERFLOW: &str = "overflow";
const UNAVAILABLE: &str = "unavailable";

/// The value of each of `LABELS`, or `None` if that label was not requested.
pub type Values = [Option<String>; 3];

/// Which values to read from a call. An inner `None` is a label that was requested but is
/// unavailable.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Capture {
    argument: Option<Option<(u32, Scalar)>>,
    class: Option<Option<()>>,
    result: Option<Option<Scalar>>,
}

impl Capture {
    /// Plans what to read from calls of `method`. Also returns a warning for each request that
    /// cannot be met.
    pub fn plan<'a>(
        method: Method,
        requests: impl Iterator<Item = &'a Request>,
    ) -> (Self, Vec<String>) {
        const TYPES: &str = "a bool, char, integer, enum or string";
        let (mut capture, mut warnings) = (Self::default(), Vec::new());
        for request in requests.filter(|&request| *request != Request::Time) {
            let signature = method.signature();
            let warning = match request {
                Request::Argument(which) if capture.argument.is_none() => {
                    let mut parameters =
                        (0..).zip(signature.into_iter().flat_map(|it| it.parameters));
                    let chosen = parameters.find(|(position, (name, _))| {
                        name == which || which.parse() == Ok(*position)
                    });
                    let plan = chosen.and_then(|(position, (_, scalar))| Some((position, scalar?)));
                    (capture.argument.insert(plan).is_none())
                        .then(|| format!("it has no argument {which} that is {TYPES}"))
                }
                Request::This => (capture
                    .class
                    .insert(signature.filter(|it| it.has_object).map(drop))
                    .is_none())
                .then(|| "it is static, or a struct's".into()),
                Request::Result => (capture
                    .result
                    .insert(signature.and_then(|it| it.result))
                    .is_none())
                .then(|| format!("its result is not {TYPES}")),
                Request::Argument(_) | Request::Time => None,
            };
            warnings.extend(
                warning.map(|warning| format!("{warning}, so the label says {UNAVAILABLE}")),
            );
        }
        (capture, warnings)
    }

    /// Whether Mono must pass a context on entering, and on leaving.
    pub fn needs(&self) -> [bool; 2] {
        let on_enter = self.argument.flatten().is_some() || self.class.flatten().is_some();
        [on_enter, self.result.flatten().is_some()]
    }

    /// Reads the argument and the class on entry, since the method may assign to its arguments.
    #[inline]
    pub fn on_enter(&self, context: Option<Context>) -> Option<Box<Values>> {
        let is_wanted = self.argument.is_some() || self.class.is_some() || self.result.is_some();
        is_wanted.then(|| {
            let argument = label(self.argument, |(position, scalar)| {
                context?.argument(position, scalar)
            });
            Box::new([
                argument,
                label(self.class, |()| context?.class_of_this()),
                None,
            ])
        })
    }

    pub fn on_return(&self, values: &mut Values, context: Option<Context>) {
        values[2] = label(self.result, |scalar| context?.result(scalar));
    }

    pub fn on_throw(&self, values: &mut Values) {
        values[2] = self.result.map(|_| "exception".into());
    }
}

fn label<T>(plan: Option<Option<T>>, read: impl FnOnce(T) -> Option<String>) -> Option<String> {
    Some(plan?.and_then(read).unwrap_or_else(|| UNAVAILABLE.into()))
}
