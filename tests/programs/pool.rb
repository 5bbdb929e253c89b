# As pool.py, with prometheus-client-mmap: `write SEED ID`, `serve SEED ID` or `merge`.
require 'prometheus/client'
require 'prometheus/client/formats/text'

command, seed, id = ARGV
Prometheus::Client.configuration.multiprocess_files_dir = ENV.fetch('PROMETHEUS_MULTIPROC_DIR')
Prometheus::Client.configuration.pid_provider = -> { id }
if command == 'merge'
  print Prometheus::Client::Formats::Text.marshal_multiprocess
  exit
end

dice = Random.new(seed.to_i)
registry = Prometheus::Client.registry
counter = registry.counter(:requests_total, 'Requests.')
summary = registry.summary(:size_bytes, 'Sizes.')
histogram = registry.histogram(:wait_seconds, 'Waits.', {}, [0.1, 0.5, 1])
gauges = %i[all liveall min max livesum].map { |mode| registry.gauge(:"gauge_#{mode}", 'A gauge.', {}, mode) }
dice.rand(1..300).times do
  labels = { route: ['/', '/é', "/#{dice.rand(40)}"].sample(random: dice), code: [200, 500].sample(random: dice) }
  counter.increment(labels, dice.rand(1..3))
  summary.observe(labels, dice.rand(10**6))
  histogram.observe(labels, dice.rand * 2)
  gauges.sample(random: dice).set(labels, dice.rand(-5.0..5.0))
end

if command == 'serve'
  puts 'ready'
  $stdout.flush
  $stdin.read
end
