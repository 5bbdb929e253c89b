//! Makes one push: turns each series into a point, and sends a request whenever one is full.
//!
//! Only one request exists at a time. A delta counts as sent once the request that holds it is
//! accepted, whatever becomes of the other requests.

use rustc_hash::{FxHashMap, FxHashSet};

use super::delivery::{Client, Delivered, Delivery};
use super::history::{History, ResourceKey};
use super::metrics::{Chunk, ChunkCache, Metric, Series};
use super::points::{self, Measurement, PointKind};
use super::request::{Point, Request};
use super::resource::Resources;
use super::settings::{Histograms, Names};
use super::streams::Stream;
use crate::model::{Section, Snapshot, State, TargetInfo, TargetSnapshot, Value};

/// What a push is made from. Times are Unix times.
pub struct Content<'a> {
    pub snapshot: &'a Snapshot,
    pub resources: &'a Resources,
    pub daemon: &'a TargetInfo,
    /// When the snapshot was complete.
    pub time: f64,
    /// When the present configuration took effect.
    pub configured: f64,
    pub max_request: usize,
}

/// One read of one resource. A pool that has restarted has several in one push.
struct Read<'a> {
    key: ResourceKey,
    /// This is `None` for the daemon's own resource.
    target: Option<&'a TargetSnapshot>,
    info: &'a TargetInfo,
    sections: &'a [Section],
    time: f64,
    /// Its index among the ended targets, if it is one.
    ended: Option<usize>,
}

/// Sends the snapshot and the last values of the `ended` targets, oldest first. Those for which
/// there was no time are left in `ended`.
pub async fn send<C: Client>(
    content: &Content<'_>,
    ended: &mut Vec<TargetSnapshot>,
    history: &mut History,
    delivery: Delivery<'_, C>,
) {
    history.begin_push(content.time, content.configured);
    let mut reads = list_reads(content, ended);
    // Resources that a slow receiver missed in earlier pushes go first. The sort is stable, so the
    // reads of one resource stay in order.
    reads.sort_by_cached_key(|it| history.resource(it.key).last_turn);
    let mut push = Push {
        content,
        request: Request::new(content.max_request, delivery.options.temporality),
        delivery,
        history,
        chunks: ChunkCache::new(reads.iter().flat_map(|it| it.sections)),
        parts: Vec::new(),
        resources_in_request: FxHashSet::default(),
        answered_reads: 0,
        is_out_of_time: false,
    };
    for read in &reads {
        push.add(read).await;
    }
    push.flush().await;

    let (answered, mut is_waiting) = (push.answered_reads, vec![true; ended.len()]);
    drop(push);
    for read in &reads[..answered] {
        if let Some(index) = read.ended {
            is_waiting[index] = false;
        }
    }
    let last_reads = FxHashMap::from_iter(reads.iter().map(|it| (it.key, it)));
    for (key, read) in last_reads {
        if read.info.pid.is_some() && read.ended.is_some_and(|it| !is_waiting[it]) {
            history.remove(key);
        }
    }
    history.end_push(content.snapshot.memory.limit);
    let mut is_waiting = is_waiting.into_iter();
    ended.retain(|_| is_waiting.next() == Some(true));
}

fn list_reads<'a>(content: &Content<'a>, ended: &'a [TargetSnapshot]) -> Vec<Read<'a>> {
    let of_target = |target: &'a TargetSnapshot, ended| Read {
        key: ResourceKey::of(&target.identity.info),
        target: Some(target),
        info: &target.identity.info,
        sections: &target.sections,
        time: target.time,
        ended,
    };
    let ended = ended.iter().enumerate();
    let mut reads = Vec::from_iter(ended.map(|(index, it)| of_target(it, Some(index))));
    let end_times = FxHashMap::from_iter(reads.iter().map(|it| (it.key, it.time)));
    let served = content
        .snapshot
        .targets
        .iter()
        .filter(|it| it.state.is_served());
    // A target can end just after the snapshot has read it. Its last values then replace those.
    let is_latest = |it: &Read<'_>| end_times.get(&it.key).is_none_or(|&end| end < it.time);
    reads.extend(served.map(|it| of_target(it, None)).filter(is_latest));
    reads.push(Read {
        key: ResourceKey::of(content.daemon),
        target: None,
        info: content.daemon,
        sections: &content.snapshot.own,
        time: content.time,
        ended: None,
    });
    reads
}

struct Push<'a, 'd, C> {
    content: &'a Content<'a>,
    delivery: Delivery<'d, C>,
    history: &'a mut History,
    chunks: ChunkCache<'a>,
    request: Request,
    /// What the request holds of each read.
    parts: Vec<Part>,
    resources_in_request: FxHashSet<ResourceKey>,
    /// For this many reads, the receiver has accepted or refused every point.
    answered_reads: usize,
    /// From then on, new totals are only noted, so that a later push has their whole growth.
    is_out_of_time: bool,
}

struct Part {
    key: ResourceKey,
    time: f64,
    /// The key and the total of each stream that has a delta in the request.
    totals: Vec<(u64, Value)>,
    /// Whether the read has no points in later requests.
    is_last: bool,
}

/// The state of adding one read.
struct Reading<'a> {
    read: &'a Read<'a>,
    /// The result of `History::begin_read`.
    sent_until: Option<f64>,
    encoded_point: Vec<u8>,
    /// What `Part::totals` will hold.
    totals: Vec<(u64, Value)>,
}

impl Reading<'_> {
    fn take_part(&mut self, is_last: bool) -> Part {
        Part {
            key: self.read.key,
            time: self.read.time,
            totals: std::mem::take(&mut self.totals),
            is_last,
        }
    }
}

impl<'a, C: Client> Push<'a, '_, C> {
    async fn add(&mut self, read: &'a Read<'a>) {
        // The deltas of this read depend on whether those of the resource's last one are accepted.
        if self.resources_in_request.contains(&read.key) {
            self.flush().await;
        }
        let (
            Content {
                snapshot,
                resources,
                ..
            },
            options,
        ) = (self.content, self.delivery.options);
        let resource = match read.target {
            Some(target) => resources.of_target(&target.identity, options),
            None => resources.of_daemon(read.info, options),
        };
        let mappings = snapshot.semconv_mappings_of(read.info);
        let mappings = mappings.filter(|_| options.names == Names::Semconv);
        let conventions = Vec::from_iter(mappings.flat_map(|it| &it.conventions));
        let is_up = read.target.is_none_or(|it| it.state == State::Up);
        let mut reading = Reading {
            read,
            sent_until: self.history.begin_read(read.key, read.info, is_up),
            encoded_point: Vec::with_capacity(1024),
            totals: Vec::new(),
        };
        for section in read.sections {
            let mut next = Some(0);
            while let Some(first) = next {
                let chunk = self
                    .chunks
                    .get(&section.table, &read.info.source, &conventions, first);
                self.add_chunk(&mut reading, &resource, section, &chunk)
                    .await;
                next = chunk.next;
            }
        }
        self.history.resource(read.key).streams.end_read();
        self.request.close_resource();
        self.parts.push(reading.take_part(true));
        self.resources_in_request.insert(read.key);
    }

    async fn add_chunk(
        &mut self,
        reading: &mut Reading<'_>,
        resource: &[u8],
        section: &Section,
        chunk: &Chunk<'_>,
    ) {
        for metric in &chunk.metrics {
            for series in chunk.series(metric) {
                let Some((kind, total)) =
                    self.encode_point(reading, section, chunk, metric, series)
                else {
                    continue;
                };
                let bytes = std::mem::take(&mut reading.encoded_point);
                let point = Point {
                    resource,
                    header: chunk.header(metric),
                    kind,
                    bytes: &bytes,
                };
                if !self.request.has_room_for(&point) {
                    self.parts.push(reading.take_part(false));
                    self.flush().await;
                }
                self.request.add(&point);
                if let Some(total) = total {
                    reading.totals.push((series.stream_key, total));
                }
                reading.encoded_point = bytes;
            }
        }
    }

    /// Fills `reading.encoded_point`, unless the series has no point. Returns its kind, and for a
    /// delta the total that it leads up to.
    fn encode_point(
        &mut self,
        reading: &mut Reading<'_>,
        section: &Section,
        chunk: &Chunk<'_>,
        metric: &Metric<'_>,
        series: &Series,
    ) -> Option<(PointKind, Option<Value>)> {
        let (read, options) = (reading.read, self.delivery.options);
        let (group, time) = (&section.table.groups[metric.group], read.time);
        let value = section.value(group, series.position)?.into_owned();
        let value =
            metric.translate(value, section.table.labels(series.position), read.sections)?;
        let start = section.start(group, series.position).or(read.info.started);
        let kind = match (metric.kind, &value) {
            (PointKind::Histogram, Value::Distribution(it))
                if it.has_exponential && options.histograms == Histograms::Exponential =>
            {
                PointKind::Exponential
            }
            (kind, _) => kind,
        };
        let is_delta = kind.is_delta(options.temporality);
        let stream = kind.is_total().then(|| {
            let streams = &mut self.history.resource(read.key).streams;
            streams.of_series(series.stream_key, || {
                let mut stream = Stream::unsent(series.stream_key, start.unwrap_or(time));
                // A total that may have been sent only sets the baseline for its next delta.
                let began_before = |until| start.is_none_or(|start| start < until);
                if is_delta && reading.sent_until.is_some_and(began_before) {
                    stream.advance(time, value.clone());
                }
                stream
            })
        });
        let (point, total) = match stream {
            _ if self.is_out_of_time => return None,
            Some(stream) if is_delta => (stream.delta(start, time, &value)?, Some(value)),
            Some(stream) => (stream.cumulative(start, time, value), None),
            None => {
                let point = Measurement {
                    start: start.unwrap_or(time),
                    time,
                    value,
                    has_sum_fallen: false,
                };
                (point, None)
            }
        };
        let buffer = &mut reading.encoded_point;
        buffer.clear();
        points::encode(kind, chunk.attributes(series), &point, buffer);
        if let Some((name, text)) = point
            .value
            .state_beside(section.table.labels(series.position))
        {
            metric.put_label(name, text, buffer);
        }
        Some((kind, total))
    }

    /// Sends the request, and records what became of its parts.
    async fn flush(&mut self) {
        let ((message, points), parts) = (self.request.take(), std::mem::take(&mut self.parts));
        self.resources_in_request.clear();
        let delivered = match points {
            _ if self.is_out_of_time => Delivered::OutOfTime,
            0 => Delivered::Accepted,
            _ => self.delivery.deliver(message, points).await,
        };
        if delivered == Delivered::OutOfTime {
            self.is_out_of_time = true;
            return;
        }
        let push_number = self.history.push_number;
        for part in parts {
            let resource = self.history.resource(part.key);
            if delivered == Delivered::Accepted {
                resource.streams.accept(part.time, part.totals);
            }
            // The first read has had its turn even if it does not finish, or else one that is too
            // large for any push would keep all others waiting.
            if part.is_last || self.answered_reads == 0 {
                resource.last_turn = push_number;
            }
            self.answered_reads += usize::from(part.is_last);
        }
    }
}
