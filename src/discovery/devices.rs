//! Announces the devices that the configuration names. A reload leaves open those that it does not change.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::{Availability, Change, DiscoveredTarget, Location, TargetKey};
use crate::os::clock;
use crate::source::{Input, Origin, Sources};

/// How long a device may take to open, and to read what a log holds already.
const GRACE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct DeviceTracker(BTreeSet<TargetKey>);

impl DeviceTracker {
    pub fn publish(&mut self, sources: &Sources, changes: &mut Vec<Change>) {
        let mut gone = std::mem::take(&mut self.0);
        for source in sources.iter() {
            let Some(devices) = &source.device else {
                continue;
            };
            for (index, device) in devices.devices().into_iter().enumerate() {
                let key = TargetKey {
                    created: Duration::ZERO,
                    location: Location::Device(device.settings),
                };
                if !gone.remove(&key) {
                    let origin = Origin::Device(devices.connect(index, &sources.options));
                    let grace_end = Some(clock::now() + GRACE);
                    let mut discovered = DiscoveredTarget::at_path(device.path, Some(source));
                    discovered.info.name = device.name;
                    discovered.inputs.push(Input::new(source, origin));
                    discovered.availability = Availability::Readable { grace_end };
                    changes.push(Change::Found(key.clone(), Arc::new(discovered)));
                }
                self.0.insert(key);
            }
        }
        changes.extend(gone.into_iter().map(Change::Gone));
    }
}
