//! Turns a thread's name into the name of its group. Programs put requests, users and addresses in their
//! threads' names, so whatever looks like such data gives no name.

const MAX_LENGTH: usize = 64;
const MAX_WORDS: usize = 8;
/// A word with fewer letters keeps its digits, as `C2` and `G1` do.
const MIN_STEM: usize = 3;

/// Drops the numbers from a name: `http-nio-8080-exec-12` is in `http-nio-exec`.
pub fn group_of_thread(name: &str) -> Option<String> {
    let is_separator = |c: char| " -_.:#$|()[]".contains(c);
    let (mut group, mut words) = (String::new(), 0);
    // It joins the next word to the last one that was kept.
    let mut separator = None;
    for piece in name.split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        let stem = word.trim_end_matches(|c: char| c.is_ascii_digit());
        if !stem.is_empty() {
            if looks_like_data(word, stem) {
                return None;
            }
            group.extend(separator.map(|it| if "-_.:".contains(it) { it } else { ' ' }));
            group.push_str(if stem.len() < MIN_STEM && word.len() <= stem.len() + 1 {
                word
            } else {
                stem
            });
            (separator, words) = (piece[word.len()..].chars().next(), words + 1);
        }
    }
    ((1..=MAX_WORDS).contains(&words) && group.len() <= MAX_LENGTH).then_some(group)
}

/// `stem` is `word` without the digits at its end.
fn looks_like_data(word: &str, stem: &str) -> bool {
    let digits = stem.matches(|c: char| c.is_ascii_digit()).count();
    let is_hexadecimal = word.len() >= 4 && word.chars().all(|c| c.is_ascii_hexdigit());
    !stem.chars().all(char::is_alphanumeric)
        || digits > 1
        || (is_hexadecimal && (word.len() >= 8 || digits > 0))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn numbers_are_dropped() {
        for (name, group) in [
            ("orders-worker-12", "orders-worker"),
            ("http-nio-127.0.0.1-8080-exec-3", "http-nio-exec"),
            ("pool-17-thread-1", "pool-thread"),
            ("GC Thread#3", "GC Thread"),
            ("C2 CompilerThread0", "C2 CompilerThread"),
            ("G1 Conc#0", "G1 Conc"),
            (
                "ForkJoinPool.commonPool-worker-1",
                "ForkJoinPool.commonPool-worker",
            ),
            ("qtp1543727556-17", "qtp"),
            ("RMI TCP Connection(3)-10.0.0.7", "RMI TCP Connection"),
            (
                "kafka-producer-network-thread | producer-1",
                "kafka-producer-network-thread producer",
            ),
            ("Log4j2-TF-1", "Log4j-TF"),
            ("db12", "db"),
            (".NET TP Worker", "NET TP Worker"),
            ("orders-service-", "orders-service"),
            ("Arbeiter-größe-2", "Arbeiter-größe"),
        ] {
            assert_eq!(group_of_thread(name).as_deref(), Some(group), "{name}");
        }
    }

    #[test]
    fn data_gives_no_group() {
        for name in [
            "OkHttp https://api.example.com/v1/users",
            "mail alice@example.com",
            "exec-1 GET /orders?id=7",
            "job-550e8400-e29b-41d4-a716-446655440000",
            "job-550e8400-e2",
            "session-deadbeefcafe",
            "token=hunter",
            "key-xK9mQ2vLp",
            "line\nbreak",
            "select name from users where id in one of these",
            "12",
            "",
        ] {
            assert_eq!(group_of_thread(name), None, "{name}");
        }
    }

    proptest! {
        #![proptest_config(crate::model::testing::seeded())]
        #[test]
        fn a_threads_number_never_changes_its_group(name in "\\PC{0,40}", first: u32, second: u32) {
            let groups = [first, second].map(|it| group_of_thread(&format!("{name}-{it}")));
            prop_assert_eq!(&groups[0], &groups[1]);
            prop_assert!(groups[0].iter().all(|it| it.len() <= MAX_LENGTH && !it.contains(['/', '@', '='])));
        }
    }
}
