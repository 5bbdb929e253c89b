//! The targets that the configuration names. A reload leaves open those that it does not change.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Change, DiscoveredTarget, Location, TargetKey};
use crate::os::clock;
use crate::source::Sources;

/// How long a device may take to open, and to read what a log holds already.
const GRACE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct DeviceTracker(BTreeSet<TargetKey>);

impl DeviceTracker {
    pub fn publish(&mut self, sources: &Sources, changes: &mut Vec<Change>) {
        let mut gone = std::mem::take(&mut self.0);
        for source in sources.iter() {
            for device in source.devices(&sources.options) {
                let key = TargetKey {
                    born: Duration::ZERO,
                    place: Location::Device(device.settings),
                };
                if !gone.remove(&key) {
                    let mut discovered = DiscoveredTarget::at_path(device.path, Some(source));
                    discovered.info.name = device.name;
                    discovered.inlet = Some((device.open)());
                    discovered.quiet_until = Some(clock::now() + GRACE);
                    changes.push(Change::Found(key.clone(), Box::new(discovered)));
                }
                self.0.insert(key);
            }
        }
        changes.extend(gone.into_iter().map(Change::Gone));
    }
}
