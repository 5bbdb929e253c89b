//! Keeps a static binary from crashing when it looks up a host's name. It is in this module because the call is `unsafe`.

/// A static glibc still loads the modules that `nsswitch.conf` names, and some of them crash in it, such as
/// `myhostname`. This leaves it the two that are built in. It must be called before any thread is started.
pub fn use_built_in_name_lookup() {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    {
        use std::ffi::{c_char, c_int};
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
        }
        // SAFETY: this is the signature in glibc's `nss.h`, and both strings end with a zero and live for ever.
        unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
    }
}
