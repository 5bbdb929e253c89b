//! Closing a file on a network or FUSE file system can hang too, so another thread does it.

use std::fs::File;
use std::ops::Deref;
use std::sync::LazyLock;
use std::sync::mpsc::{self, Sender};
use std::thread;

static CLOSER: LazyLock<Sender<File>> = LazyLock::new(|| {
    let (sender, files) = mpsc::channel();
    let closer = thread::Builder::new().name("closer".into());
    // Without it, a send fails and the sender closes the file.
    drop(closer.spawn(move || files.into_iter().for_each(drop)));
    sender
});

#[derive(Debug)]
pub struct DeferredClose {
    /// `None` only while it is dropped.
    file: Option<File>,
    may_hang: bool,
}

impl DeferredClose {
    pub fn new(file: File, may_hang: bool) -> Self {
        let file = Some(file);
        Self { file, may_hang }
    }
}

impl Deref for DeferredClose {
    type Target = File;

    fn deref(&self) -> &File {
        self.file.as_ref().expect("it is there until the drop")
    }
}

impl Drop for DeferredClose {
    fn drop(&mut self) {
        if let Some(file) = self.file.take_if(|_| self.may_hang) {
            drop(CLOSER.send(file));
        }
    }
}
