//! What every page has around its content.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::export::report::Report;

/// `live.js` replaces the elements marked `data-live` with those of a newer page, and leaves the others.
pub fn page(report: &Report, title: &str, content: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width";
                link rel="icon" href="data:,";
                title { (title) " · shm_exporter on " (report.host) }
                style { (PreEscaped(include_str!("style.css"))) }
                script src="live.js" defer {}
            }
            body {
                header {
                    a.home href="./" { "shm_exporter " small { (report.version) " on " (report.host) } }
                    nav {
                        @for path in ["metrics", "sd", "api/targets", "-/healthy", "-/ready"] { a href=(path) { "/" (path) } }
                    }
                }
                p #offline role="alert" hidden { "The exporter does not answer, so this page is out of date." }
                main { (content) }
            }
        }
    };
    page.into_string()
}
