//! Reads `java.lang.Thread` objects: their states, their names, and the locks that they are parked on.

use super::class_library::{ClassLibrary, THREAD, THREAD_HOLDER};
use super::guard::Guard;
use super::objects::{Content, Heap, Reference};
use super::thread_list::NativeThread;
use crate::process_memory::{Address, Fault, check};

/// The names of `Thread.State`, as `ThreadView::state` counts them.
pub const STATES: [&str; 6] = [
    "NEW",
    "RUNNABLE",
    "BLOCKED",
    "WAITING",
    "TIMED_WAITING",
    "TERMINATED",
];
const WAITING: usize = 3;
/// The status of a thread that is parked without a timeout.
const PARKED: i32 = 0x291;
const OWNABLE_LOCK: &str = "java/util/concurrent/locks/AbstractOwnableSynchronizer";

/// The offsets of a thread's fields.
pub struct ThreadObjects {
    /// The pointer back to the JVM's record of the thread, which is null before it starts and after it ends.
    native: u64,
    name: u64,
    blocker: u64,
    /// From JDK 19 the next two are in an object of their own. This is its field, and its Klass.
    holder: Option<(u64, Address)>,
    status: u64,
    is_daemon: u64,
    /// This is set while the thread runs a virtual one.
    continuation: Option<u64>,
}

#[derive(Clone, Copy)]
pub struct ThreadView {
    pub state: usize,
    pub is_daemon: bool,
    /// Whether it may be parked on a lock that has an owner.
    pub may_await_lock: bool,
}

/// What the first step reads of a thread.
#[derive(Clone, Copy)]
struct LiveThread {
    object: Address,
    holder: Option<Reference>,
    blocker: Reference,
    is_carrier: bool,
}

impl ThreadObjects {
    pub fn new(guard: &Guard<'_>, library: &ClassLibrary) -> Result<Self, Fault> {
        let thread = library.class(guard, THREAD)?;
        let holder = thread
            .field("holder")
            .map(|it| Ok((it.offset, library.class(guard, THREAD_HOLDER)?)));
        let holder = holder.transpose()?;
        let with_status = holder.as_ref().map_or(&thread, |it| &it.1);
        Ok(Self {
            native: thread.known_field("eetop")?.offset,
            name: thread.known_field("name")?.offset,
            blocker: thread.known_field("parkBlocker")?.offset,
            holder: holder.as_ref().map(|it| (it.0, it.1.address)),
            status: with_status.known_field("threadStatus")?.offset,
            is_daemon: with_status.known_field("daemon")?.offset,
            continuation: thread.field("cont").map(|it| it.offset),
        })
    }

    /// Reads some threads, one step for all of them at a time, since objects that were made together lie
    /// together. A thread that has not started or has ended gives `None`.
    pub fn read(
        &self,
        heap: &Heap<'_>,
        threads: &[NativeThread],
    ) -> Vec<Result<Option<ThreadView>, Fault>> {
        let objects = heap.follow_all(threads.iter().map(|it| heap.root(it.object_slot)));
        let read_object = |(object, thread)| {
            self.if_alive(heap, object?, thread)?
                .map(|it| self.read_object(heap, it))
                .transpose()
        };
        let outcomes: Vec<Result<_, Fault>> =
            objects.into_iter().zip(threads).map(read_object).collect();
        let alive = Vec::from_iter(outcomes.iter().filter_map(|it| it.ok().flatten()));

        let mut holders = heap
            .follow_all(alive.iter().filter_map(|it| it.holder).map(Ok))
            .into_iter();
        let read_status = |thread: &LiveThread| {
            let holder = self.check_holder(heap, holders.next().transpose()?.flatten())?;
            let holder = holder.unwrap_or(thread.object);
            Ok((
                heap.memory.i32(holder + self.status)?,
                heap.memory.u8(holder + self.is_daemon)? != 0,
            ))
        };
        let statuses: Vec<Result<_, Fault>> = alive.iter().map(read_status).collect();

        // What threads are parked on changes all the time, and only says whom to look at again. So it is
        // kept out of the trail, which would make the guard repeat the walk.
        let trail = heap.trail.get();
        let parked = alive
            .iter()
            .zip(&statuses)
            .filter(|(_, status)| matches!(status, Ok((PARKED, _))));
        let mut blockers = heap
            .follow_all(parked.map(|(thread, _)| Ok(thread.blocker)))
            .into_iter();
        heap.trail.set(trail);

        let mut views = alive.iter().zip(statuses).map(|(thread, status)| {
            let (status, is_daemon) = status?;
            let blocker = (status == PARKED).then(|| blockers.next()).flatten();
            Ok(ThreadView {
                state: if thread.is_carrier {
                    WAITING
                } else {
                    state_of(status)?
                },
                is_daemon,
                may_await_lock: blocker
                    .is_some_and(|it| it.and_then(|it| is_ownable_lock(heap, it)) != Ok(false)),
            })
        });
        outcomes
            .into_iter()
            .map(|it| it?.and_then(|_| views.next()).transpose())
            .collect()
    }

    fn read_object(&self, heap: &Heap<'_>, object: Address) -> Result<LiveThread, Fault> {
        let reference = |offset| heap.reference(object + offset);
        let continuation = self.continuation.map(reference).transpose()?;
        Ok(LiveThread {
            object,
            holder: self
                .holder
                .map(|(offset, _)| reference(offset))
                .transpose()?,
            blocker: reference(self.blocker)?,
            is_carrier: continuation.is_some_and(|it| !heap.is_null(it)),
        })
    }

    pub fn name(&self, heap: &Heap<'_>, thread: &NativeThread) -> Result<Option<String>, Fault> {
        let name = self
            .object_of(heap, thread)?
            .map(|it| heap.load(it + self.name, b'L'));
        match name.transpose()? {
            Some(Content::Object(name)) => heap.text(&name).map(Some),
            _ => Ok(None),
        }
    }

    /// If the thread is parked on a lock without a timeout, returns the JVM's record of the lock's owner.
    pub fn owner_of_awaited_lock(
        &self,
        heap: &Heap<'_>,
        thread: &NativeThread,
    ) -> Result<Option<Address>, Fault> {
        let Some(object) = self.object_of(heap, thread)? else {
            return Ok(None);
        };
        let Content::Object(lock) = heap.load(object + self.blocker, b'L')? else {
            return Ok(None);
        };
        let Some(class) = lock.class.ancestry().find(|it| *it.name == *OWNABLE_LOCK) else {
            return Ok(None);
        };
        let owner = heap.follow(
            heap.reference(lock.address + class.known_field("exclusiveOwnerThread")?.offset)?,
        )?;
        let owner = owner
            .map(|it| heap.memory.pointer(it + self.native))
            .transpose()?;
        let holder = self
            .holder
            .map(|it| heap.follow(heap.reference(object + it.0)?))
            .transpose()?;
        let status = heap
            .memory
            .i32(self.check_holder(heap, holder.flatten())?.unwrap_or(object) + self.status)?;
        Ok(owner.filter(|_| status == PARKED))
    }

    fn object_of(&self, heap: &Heap<'_>, thread: &NativeThread) -> Result<Option<Address>, Fault> {
        self.if_alive(heap, heap.follow(heap.root(thread.object_slot)?)?, thread)
    }

    fn if_alive(
        &self,
        heap: &Heap<'_>,
        object: Option<Address>,
        thread: &NativeThread,
    ) -> Result<Option<Address>, Fault> {
        let native = object
            .map(|it| heap.memory.pointer(it + self.native))
            .transpose()?;
        match native.and_then(Address::non_null) {
            Some(native) => check(native == thread.address, "a thread").map(|()| object),
            None => Ok(None),
        }
    }

    /// Returns `None` if this JDK's threads have no holder.
    fn check_holder(
        &self,
        heap: &Heap<'_>,
        holder: Option<Address>,
    ) -> Result<Option<Address>, Fault> {
        let class = holder.map(|it| heap.class_of(it)).transpose()?;
        check(class == self.holder.map(|it| it.1), "a thread").map(|()| holder)
    }
}

fn is_ownable_lock(heap: &Heap<'_>, blocker: Option<Address>) -> Result<bool, Fault> {
    let blocker = blocker.map(|it| heap.object(it)).transpose()?;
    Ok(blocker.is_some_and(|it| it.class.extends(OWNABLE_LOCK)))
}

/// A status is a set of JVMTI's bits, of which only these combinations exist.
fn state_of(status: i32) -> Result<usize, Fault> {
    Ok(match status {
        0 => 0,
        0x5 => 1,
        0x401 => 2,
        0x191 | PARKED => WAITING,
        0xe1 | 0x1a1 | 0x2a1 => 4,
        0x2 => 5,
        _ => return Err(Fault::Invalid("a thread's status")),
    })
}
