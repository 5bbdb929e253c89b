#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| shm_exporter::fuzz::apache(bytes));
