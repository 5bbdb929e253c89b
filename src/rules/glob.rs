//! Translates a glob to a regular expression, and to literals that rule most texts out faster.

/// What every text that matches a glob contains.
#[derive(Debug, Default)]
pub struct Literals {
    /// The text before the first wildcard, between each two, and after the last.
    pieces: Vec<String>,
    /// For each `{a,b}`, the longest literal of each option.
    options: Vec<Vec<String>>,
    has_only_stars: bool,
}

impl Literals {
    /// Whether the glob matches `text`, or `None` if only its regular expression can tell.
    pub fn decide(&self, text: &str) -> Option<bool> {
        let contains_one = |options: &Vec<String>| options.iter().any(|it| text.contains(&**it));
        if self.find_pieces(text).is_none() || !self.options.iter().all(contains_one) {
            return Some(false);
        }
        self.has_only_stars.then_some(true)
    }

    fn find_pieces(&self, text: &str) -> Option<()> {
        let (first, others) = self.pieces.split_first()?;
        let rest = text.strip_prefix(&**first)?;
        let Some((last, between)) = others.split_last() else {
            return rest.is_empty().then_some(());
        };
        let rest = rest.strip_suffix(&**last)?;
        // `contains` needs no set-up for a short needle, and so rules a text out sooner than `find`.
        between
            .iter()
            .all(|it| rest.contains(&**it))
            .then_some(())?;
        let mut between = between.iter();
        between.try_fold(rest, |rest, piece| Some(rest.split_once(&**piece)?.1))?;
        Some(())
    }
}

/// In the regular expression, each wildcard is a capture group.
pub fn translate(glob: &str) -> Result<(String, Literals), String> {
    let (mut regex, mut piece) = (String::new(), String::new());
    let mut literals = Literals {
        has_only_stars: true,
        ..Literals::default()
    };
    let mut rest = glob;
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        let mut enclosed = |closing: char| {
            let unclosed = || {
                format!(
                    "`{c}` is never closed; add `{closing}`, or write `[{c}]` for the character itself"
                )
            };
            let (inside, after) = rest.split_once(closing).ok_or_else(unclosed)?;
            rest = after;
            Ok::<_, String>(inside)
        };
        let wildcard = match c {
            '*' => ".*".into(),
            '?' => ".".into(),
            '[' => translate_class(enclosed(']')?)?,
            '{' => {
                let options = enclosed('}')?.split(',');
                let longest = options.clone().map(longest_literal);
                literals.options.push(longest.collect());
                let options = options.map(|it| {
                    regex_lite::escape(it)
                        .replace("\\*", ".*")
                        .replace("\\?", ".")
                });
                options.collect::<Vec<_>>().join("|")
            }
            _ => {
                regex += &regex_lite::escape(c.encode_utf8(&mut [0; 4]));
                piece.push(c);
                continue;
            }
        };
        regex += &format!("({wildcard})");
        literals.has_only_stars &= c == '*';
        literals.pieces.push(std::mem::take(&mut piece));
    }
    literals.pieces.push(piece);
    Ok((regex, literals))
}

fn translate_class(class: &str) -> Result<String, String> {
    let (negation, members) = class
        .strip_prefix(['!', '^'])
        .map_or(("", class), |it| ("^", it));
    if members.is_empty() {
        return Err("a `[]` lists no character; add some, or write `]` alone for the sign".into());
    }
    Ok(format!("[{negation}{}]", members.replace('[', "\\[")))
}

fn longest_literal(option: &str) -> String {
    let literals = option.split(['*', '?']);
    literals.max_by_key(|it| it.len()).unwrap_or("").into()
}
