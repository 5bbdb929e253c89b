//! Safe wrappers for the part of Mono's API that the profiler uses.
//!
//! Symbols are looked up at run time. If they were linked, Mono would silently skip the module when
//! one is missing. A value of a pointer type here comes only from Mono itself.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{self, NonNull};
use std::sync::{LazyLock, OnceLock};

type Pointer = *mut c_void;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Method(NonNull<c_void>);

/// A call's frame, valid during its hook.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Context(NonNull<c_void>);

#[repr(transparent)]
pub struct JitInfo(NonNull<c_void>);

macro_rules! api {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        struct Api {
            $($name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Api {
            fn load() -> Result<Self, &'static str> {
                Ok(Self {$($name: {
                    let name = concat!("mono_", stringify!($name));
                    let address = symbol(name).ok_or(name)?;
                    // SAFETY: the signature is that of Mono's headers, the same from 5.6 on.
                    unsafe { std::mem::transmute::<NonNull<c_void>, unsafe extern "C" fn($($parameter),*) $(-> $result)?>(address) }
                },)*})
            }
        }
    };
}

api! {
    method_get_name(Method) -> *const c_char;
    method_get_class(Method) -> Pointer;
    method_get_token(Method) -> u32;
    method_get_param_names(Method, *mut *const c_char);
    method_signature(Method) -> Pointer;
    signature_get_params(Pointer, *mut Pointer) -> Pointer;
    signature_get_return_type(Pointer) -> Pointer;
    signature_is_instance(Pointer) -> c_int;
    type_get_underlying_type(Pointer) -> Pointer;
    type_get_type(Pointer) -> c_int;
    type_is_byref(Pointer) -> c_int;
    class_get_name(Pointer) -> *const c_char;
    class_get_namespace(Pointer) -> *const c_char;
    class_get_nesting_type(Pointer) -> Pointer;
    class_is_valuetype(Pointer) -> c_int;
    object_get_class(Pointer) -> Pointer;
    string_chars(Pointer) -> *const u16;
    string_length(Pointer) -> c_int;
    jit_info_get_code_start(Pointer) -> Pointer;
    jit_info_get_code_size(Pointer) -> c_int;
    gc_max_generation() -> c_int;
    gc_get_heap_size() -> i64;
    gc_get_used_size() -> i64;
    profiler_call_context_get_argument(Context, u32) -> Pointer;
    profiler_call_context_get_result(Context) -> Pointer;
    profiler_call_context_get_this(Context) -> Pointer;
    profiler_call_context_free_buffer(Pointer);
}

static API: OnceLock<Api> = OnceLock::new();

/// The error is the name of a function that is missing.
pub fn load() -> Result<(), &'static str> {
    Api::load().map(|api| drop(API.set(api)))
}

fn api() -> &'static Api {
    API.get().expect("no hook is installed before `load`")
}

/// Looks up a symbol, even in a runtime that its host program opened with `RTLD_LOCAL`.
pub fn symbol(name: &str) -> Option<NonNull<c_void>> {
    const LIBRARIES: [&CStr; 3] = [
        c"libmonosgen-2.0.so.1",
        c"libmonoboehm-2.0.so.1",
        c"libmonobdwgc-2.0.so",
    ];
    let name = std::ffi::CString::new(name).ok()?;
    // SAFETY: the strings end in NUL, and RTLD_NOLOAD runs no library's code.
    unsafe {
        let opened = LIBRARIES
            .iter()
            .map(|it| libc::dlopen(it.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD));
        let mut handles = [libc::RTLD_DEFAULT]
            .into_iter()
            .chain(opened.filter(|it| !it.is_null()));
        handles.find_map(|handle| NonNull::new(libc::dlsym(handle, name.as_ptr())))
    }
}

/// A type whose values can be a label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    Bool,
    Char,
    Integer { bytes: usize, is_signed: bool },
    Text,
}

pub struct Signature {
    pub parameters: Vec<(String, Option<Scalar>)>,
    pub result: Option<Scalar>,
    /// Whether `this` is a reference to an object.
    pub has_object: bool,
}

impl Method {
    pub fn address(self) -> usize {
        self.0.addr().get()
    }

    /// Whether Mono generated the method. Such a wrapper has the name of the method that it wraps,
    /// but no token.
    pub fn is_generated(self) -> bool {
        // SAFETY: Mono passed the method to the hook that is running.
        unsafe { (api().method_get_token)(self) == 0 }
    }

    /// Returns the name as `Namespace.Outer/Inner:Method`.
    pub fn name(self) -> String {
        let mut name = String::with_capacity(128);
        // SAFETY: as above. Every method has a class and a name.
        unsafe {
            push_class(&mut name, (api().method_get_class)(self));
            name.push(':');
            name.push_str(&CStr::from_ptr((api().method_get_name)(self)).to_string_lossy());
        }
        name
    }

    pub fn signature(self) -> Option<Signature> {
        let api = api();
        // SAFETY: as above. `names` has a place for each parameter, and Mono fills them all.
        unsafe {
            let signature = NonNull::new((api.method_signature)(self))?.as_ptr();
            let mut cursor = ptr::null_mut();
            let next = || NonNull::new((api.signature_get_params)(signature, &raw mut cursor));
            let types: Vec<_> = std::iter::from_fn(next).collect();
            let mut names = vec![c"".as_ptr(); types.len()];
            (api.method_get_param_names)(self, names.as_mut_ptr());
            let parameter = |(name, it): (_, NonNull<_>)| {
                (
                    CStr::from_ptr(name).to_string_lossy().into(),
                    scalar(it.as_ptr()),
                )
            };
            Some(Signature {
                parameters: names.into_iter().zip(types).map(parameter).collect(),
                result: scalar((api.signature_get_return_type)(signature)),
                has_object: (api.signature_is_instance)(signature) != 0
                    && (api.class_is_valuetype)((api.method_get_class)(self)) == 0,
            })
        }
    }
}

/// Each `Scalar` must be from the signature of the method that is called.
impl Context {
    pub fn argument(self, position: u32, scalar: Scalar) -> Option<String> {
        // SAFETY: the frame is live, and the buffer holds a value of the argument's type.
        unsafe {
            take(
                (api().profiler_call_context_get_argument)(self, position),
                |it| format_value(it, scalar),
            )
        }
    }

    pub fn result(self, scalar: Scalar) -> Option<String> {
        // SAFETY: as above.
        unsafe {
            take((api().profiler_call_context_get_result)(self), |it| {
                format_value(it, scalar)
            })
        }
    }

    /// Returns the class of `this`. Call it only for a signature that `has_object`.
    pub fn class_of_this(self) -> Option<String> {
        // SAFETY: the buffer holds a reference, which the frame keeps in place.
        unsafe {
            take((api().profiler_call_context_get_this)(self), |buffer| {
                let (object, mut name) = (buffer.cast::<Pointer>().read_unaligned(), String::new());
                match object.is_null() {
                    true => name.push_str("null"),
                    false => push_class(&mut name, (api().object_get_class)(object)),
                }
                name
            })
        }
    }
}

impl JitInfo {
    pub fn code(&self) -> std::ops::Range<usize> {
        // SAFETY: Mono passed it to the hook that is running.
        unsafe {
            let start = (api().jit_info_get_code_start)(self.0.as_ptr()).addr();
            start..start + (api().jit_info_get_code_size)(self.0.as_ptr()) as usize
        }
    }
}

/// Whether Mono runs its interpreter. The answer is cached, so do not ask before the first method
/// is compiled.
pub fn is_interpreting() -> bool {
    static IS_INTERPRETING: LazyLock<bool> = LazyLock::new(|| {
        // SAFETY: it is an `int`, which Mono sets while it has one thread.
        symbol("mono_use_interpreter")
            .is_some_and(|flag| unsafe { flag.cast::<c_int>().read() } != 0)
    });
    *IS_INTERPRETING
}

pub fn is_generational() -> bool {
    // SAFETY: it returns a constant.
    unsafe { (api().gc_max_generation)() > 0 }
}

/// Proves that this thread is attached to Mono. Taking the collector's lock aborts on a thread that
/// is not.
pub struct HeapReader(());

impl HeapReader {
    /// Attaches this thread as a tools thread, which collections neither stop nor wait for.
    pub fn attach() -> Option<Self> {
        let attach = symbol("mono_threads_attach_tools_thread")?;
        // SAFETY: it takes and returns nothing, and is for just such a thread.
        unsafe { std::mem::transmute::<NonNull<c_void>, unsafe extern "C" fn()>(attach)() };
        Some(Self(()))
    }

    /// The bytes in use, and the heap's size.
    pub fn read(&self) -> [i64; 2] {
        // SAFETY: the thread is attached.
        unsafe { [(api().gc_get_used_size)(), (api().gc_get_heap_size)()] }
    }
}

/// # Safety
/// `class` is a `MonoClass`.
unsafe fn push_class(name: &mut String, class: Pointer) {
    // SAFETY: a class has a name and a namespace, if only an empty one.
    unsafe {
        let outer = (api().class_get_nesting_type)(class);
        let namespace = CStr::from_ptr((api().class_get_namespace)(class));
        if !outer.is_null() {
            push_class(name, outer);
            name.push('/');
        } else if !namespace.is_empty() {
            name.push_str(&namespace.to_string_lossy());
            name.push('.');
        }
        name.push_str(&CStr::from_ptr((api().class_get_name)(class)).to_string_lossy());
    }
}

/// # Safety
/// `declared` is a `MonoType`.
unsafe fn scalar(declared: Pointer) -> Option<Scalar> {
    // SAFETY: the underlying type, which for an enum is its integer type, is a `MonoType` too.
    let code = unsafe {
        ((api().type_is_byref)(declared) == 0)
            .then(|| (api().type_get_type)((api().type_get_underlying_type)(declared)))?
    };
    // The element types of ECMA-335, II.23.1.16.
    match code {
        0x02 => Some(Scalar::Bool),
        0x03 => Some(Scalar::Char),
        0x04..=0x0b => Some(Scalar::Integer {
            bytes: 1 << ((code - 0x04) / 2),
            is_signed: code % 2 == 0,
        }),
        0x0e => Some(Scalar::Text),
        _ => None,
    }
}

/// # Safety
/// `buffer` is null, or one of Mono's copies of a value.
unsafe fn take(buffer: Pointer, read: impl FnOnce(Pointer) -> String) -> Option<String> {
    let text = read(NonNull::new(buffer)?.as_ptr());
    // SAFETY: it is not used again.
    unsafe { (api().profiler_call_context_free_buffer)(buffer) };
    Some(text)
}

/// # Safety
/// `buffer` holds a value of that type.
unsafe fn format_value(buffer: Pointer, scalar: Scalar) -> String {
    /// Strings are cut at this many UTF-16 units.
    const LONGEST: usize = 100;
    // SAFETY: each read is of the value's own size. The frame keeps a string in place.
    unsafe {
        match scalar {
            Scalar::Bool => (buffer.cast::<u8>().read() != 0).to_string(),
            Scalar::Char => String::from_utf16_lossy(&[buffer.cast::<u16>().read_unaligned()]),
            Scalar::Integer { bytes, is_signed } => {
                let (mut word, unused) = ([0; 8], 64 - 8 * bytes);
                ptr::copy_nonoverlapping(buffer.cast(), word.as_mut_ptr(), bytes);
                match is_signed {
                    true => (i64::from_le_bytes(word) << unused >> unused).to_string(),
                    false => u64::from_le_bytes(word).to_string(),
                }
            }
            Scalar::Text => {
                let string = buffer.cast::<Pointer>().read_unaligned();
                if string.is_null() {
                    return "null".into();
                }
                let length = (api().string_length)(string) as usize;
                // Prometheus treats an empty label as absent.
                if length == 0 {
                    return "empty".into();
                }
                let units =
                    std::slice::from_raw_parts((api().string_chars)(string), length.min(LONGEST));
                String::from_utf16_lossy(units) + if length > LONGEST { "…" } else { "" }
            }
        }
    }
}
