//! Reads `java.lang.Thread` objects: their states, their names, and the locks that they are parked on.

use super::class_library::{ClassLibrary, THREAD, THREAD_HOLDER};
use super::guard::Guard;
use super::objects::{Content, Heap};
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
        let memory = heap.memory;
        let objects = heap.follow_all(threads.iter().map(|it| heap.root(it.object_slot)));
        let read_object = |(object, thread)| {
            let Some(object) = self.if_alive(heap, object?, thread)? else {
                return Ok(None);
            };
            let reference = |offset| heap.reference(object + offset);
            let is_carrier = self
                .continuation
                .map(reference)
                .transpose()?
                .is_some_and(|it| !heap.is_null(it));
            let holder = self.holder.map(|it| reference(it.0)).transpose()?;
            Ok(Some((object, holder, reference(self.blocker)?, is_carrier)))
        };
        let objects: Vec<Result<_, Fault>> =
            objects.into_iter().zip(threads).map(read_object).collect();
        let alive = || objects.iter().filter_map(|it| it.ok().flatten());

        let mut holders = heap
            .follow_all(alive().filter_map(|it| it.1).map(Ok))
            .into_iter();
        let read_status = |object: Address| {
            let holder = self
                .check_holder(heap, holders.next().transpose()?.flatten())?
                .unwrap_or(object);
            Ok::<_, Fault>((
                memory.i32(holder + self.status)?,
                memory.u8(holder + self.is_daemon)? != 0,
            ))
        };
        let statuses = Vec::from_iter(alive().map(|it| it.0).map(read_status));

        // What threads are parked on changes all the time, and only says whom to look at again. So it is
        // kept out of the trail, which would make the guard repeat the walk.
        let trail = heap.trail.get();
        let is_parked = |status: &Result<(i32, bool), Fault>| matches!(status, Ok((PARKED, _)));
        let parked = alive().zip(&statuses).filter(|it| is_parked(it.1));
        let mut blockers = heap.follow_all(parked.map(|it| Ok(it.0.2))).into_iter();
        heap.trail.set(trail);
        let is_lock = |blocker: Result<Option<Address>, Fault>| {
            Ok::<_, Fault>(
                blocker?
                    .map(|it| heap.object(it))
                    .transpose()?
                    .is_some_and(|it| it.class.extends(OWNABLE_LOCK)),
            )
        };

        let mut statuses = statuses.iter();
        let view = |object: &Result<Option<(_, _, _, bool)>, Fault>| {
            let Some((.., is_carrier)) = (*object)? else {
                return Ok(None);
            };
            let status = statuses.next().ok_or(Fault::Unsteady)?;
            let blocker = is_parked(status).then(|| blockers.next()).flatten();
            let (status, is_daemon) = (*status)?;
            Ok(Some(ThreadView {
                state: if is_carrier {
                    WAITING
                } else {
                    state_of(status)?
                },
                is_daemon,
                may_await_lock: blocker.is_some_and(|it| is_lock(it) != Ok(false)),
            }))
        };
        objects.iter().map(view).collect()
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
