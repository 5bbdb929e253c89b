//! What the property tests of every module need.

use proptest::prelude::ProptestConfig;
use proptest::test_runner::RngSeed;

pub fn seeded() -> ProptestConfig {
    ProptestConfig {
        cases: 512,
        rng_seed: RngSeed::Fixed(19_810),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}
