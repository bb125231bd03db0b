//! What a form did, told once on the page that it leads to.

use actix_web::HttpRequest;
use actix_web::cookie::Cookie;
use actix_web::cookie::time::Duration;
use maud::{Markup, html};

use super::cookies::{cookie, removal, with};
use super::{Answer, redirect};

/// Not in the address, where any link could claim a success.
const COOKIE: &str = "__Host-outcrop-outcome";

#[derive(Clone, Copy)]
pub enum Outcome {
    Approved,
    Acknowledged,
    Resumed,
}

impl Outcome {
    pub fn redirect(self, path: &str) -> Answer {
        let mut cookie = cookie(COOKIE, self.at(path));
        cookie.set_max_age(Duration::MINUTE);
        with(redirect(path), &cookie)
    }

    /// The one that waits for this page, and the cookie that clears it.
    pub fn take(request: &HttpRequest) -> Option<(Self, Cookie<'static>)> {
        let sent = request.cookie(COOKIE)?;
        let mut all = [Self::Approved, Self::Acknowledged, Self::Resumed].into_iter();
        Some((all.find(|outcome| outcome.at(request.path()) == sent.value())?, removal(COOKIE)))
    }

    pub fn notice(self) -> Markup {
        let text = match self {
            Self::Approved => "The hold is approved.",
            Self::Acknowledged => "The withdrawal is acknowledged.",
            Self::Resumed => {
                "The trigger is resumed, and will try again. Its state below shows whether that works."
            }
        };
        html! { p.notice.good role="status" { (text) } }
    }

    fn at(self, path: &str) -> String {
        format!("{}{path}", self as u8)
    }
}
