//! Keeps out strangers, and web pages open in the operator's browser.

use std::{net::IpAddr, sync::Arc};

use axum::{
    extract::{Request, State},
    http::{HeaderValue, Method, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};
use subtle::ConstantTimeEq;

use super::upload;
use crate::daemon::ApiError;

pub struct Guard {
    pub token: Option<String>,
    pub allowed_hosts: Vec<String>,
}

pub async fn admit(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let mut response = match guard.check(&request) {
        Ok(()) => next.run(request).await,
        Err(error) => error.into_response(),
    };
    let unauthorised = response.status() == StatusCode::UNAUTHORIZED;
    let challenge = unauthorised.then_some((header::WWW_AUTHENTICATE, "Bearer"));
    let always = [
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in always.into_iter().chain(challenge) {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

impl Guard {
    fn check(&self, request: &Request) -> Result<(), ApiError> {
        let text = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let (host, path) = (text(header::HOST).unwrap_or_default(), request.uri().path());
        // With a token to ask for, a name that an attacker points at us gains nothing.
        if self.token.is_none() && !self.knows(host) {
            let message = "unknown Host; use the address, or list the name in security.allowed_hosts";
            return Err(ApiError::new(StatusCode::FORBIDDEN, "forbidden_host", message));
        }
        let is_ours =
            |origin: &str| origin.split_once("://").is_some_and(|(_, at)| at.eq_ignore_ascii_case(host));
        if !text(header::ORIGIN).is_none_or(is_ours) {
            return Err(ApiError::new(
                StatusCode::FORBIDDEN,
                "forbidden_origin",
                "other sites may not call the daemon",
            ));
        }
        if let Some(token) = self.token.as_ref().filter(|_| path.starts_with("/v1") || path == "/metrics") {
            let offered = text(header::AUTHORIZATION).and_then(|value| value.split_once(' '));
            let offered =
                offered.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).unwrap_or_default().1;
            if !bool::from(offered.as_bytes().ct_eq(token.as_bytes())) {
                let message = "send the token as `Authorization: Bearer TOKEN`, or pass --keys";
                return Err(ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", message));
            }
        }
        // A page of another site cannot send either type without asking first.
        let wanted = if path == upload::PATH { "application/octet-stream" } else { "application/json" };
        let sent = text(header::CONTENT_TYPE).and_then(|value| value.split(';').next()).unwrap_or_default();
        if ![Method::GET, Method::HEAD].contains(request.method())
            && !sent.trim().eq_ignore_ascii_case(wanted)
        {
            let message = format!("send `Content-Type: {wanted}`");
            return Err(ApiError::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "unsupported_content_type",
                message,
            ));
        }
        Ok(())
    }

    /// Only a name can be rebound to our address by someone else's DNS.
    fn knows(&self, host: &str) -> bool {
        host.parse::<Authority>().is_ok_and(|authority| {
            let mut names = self.allowed_hosts.iter().map(String::as_str).chain(["localhost"]);
            authority.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || names.any(|name| name.eq_ignore_ascii_case(authority.host()))
        })
    }
}
