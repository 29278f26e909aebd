//! Errors, in OpenAI's shape.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use ocelli::ErrorKind;
use serde_json::{Value, json};

pub type Result<T, E = Refusal> = std::result::Result<T, E>;

#[derive(Clone)]
pub struct Refusal {
    status: StatusCode,
    code: &'static str,
    message: String,
    param: Option<&'static str>,
}

/// Goes with a response, for the log. The message does not, since it may quote the request.
#[derive(Clone, Copy)]
pub struct Code(pub &'static str);

impl Refusal {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), param: None }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_argument", message)
    }

    /// For a panic.
    pub fn internal() -> Self {
        let message = "a fault in ocelli ended this request; the server's log says where";
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", message)
    }

    pub fn cancelled() -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "cancelled", "the request was cancelled")
    }

    pub fn about(self, param: &'static str) -> Self {
        Self { param: Some(param), ..self }
    }

    pub fn to_json(&self) -> Value {
        let kind = match self.status {
            StatusCode::UNAUTHORIZED => "authentication_error",
            StatusCode::FORBIDDEN => "permission_error",
            StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
            status if status.is_server_error() => "server_error",
            _ => "invalid_request_error",
        };
        json!({ "message": self.message, "type": kind, "param": self.param, "code": self.code })
    }
}

impl From<ocelli::Error> for Refusal {
    fn from(error: ocelli::Error) -> Self {
        let (status, code) = match error.kind() {
            ErrorKind::InvalidArgument => (StatusCode::BAD_REQUEST, "invalid_argument"),
            ErrorKind::InvalidImage => (StatusCode::BAD_REQUEST, "invalid_image"),
            ErrorKind::InvalidConstraint => (StatusCode::BAD_REQUEST, "invalid_constraint"),
            ErrorKind::ContextOverflow => (StatusCode::BAD_REQUEST, "context_length_exceeded"),
            ErrorKind::LimitExceeded => (StatusCode::BAD_REQUEST, "limit_exceeded"),
            ErrorKind::InvalidAnswer => (StatusCode::UNPROCESSABLE_ENTITY, "invalid_answer"),
            ErrorKind::DeadlineExceeded => (StatusCode::GATEWAY_TIMEOUT, "deadline_exceeded"),
            ErrorKind::Cancelled => return Self::cancelled(),
            kind => {
                let (status, code) = match kind {
                    ErrorKind::UnsupportedModel => (StatusCode::BAD_REQUEST, "unsupported_model"),
                    ErrorKind::InvalidModel => (StatusCode::INTERNAL_SERVER_ERROR, "invalid_model"),
                    ErrorKind::Engine => (StatusCode::INTERNAL_SERVER_ERROR, "engine"),
                    _ => (StatusCode::INTERNAL_SERVER_ERROR, "internal"),
                };
                return Self::new(status, code, without_paths(&error.to_string()));
            }
        };
        Self::new(status, code, error.to_string())
    }
}

/// Where the model and the cache lie is no business of a client's.
fn without_paths(message: &str) -> String {
    let words =
        message.split(' ').map(|word| if word.contains(['/', '\\']) { "..." } else { word });
    Vec::from_iter(words).join(" ")
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(json!({ "error": self.to_json() }))).into_response();
        response.extensions_mut().insert(Code(self.code));
        let mut set = |name, value| {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        };
        match self.status {
            StatusCode::TOO_MANY_REQUESTS => set(header::RETRY_AFTER, "1"),
            StatusCode::REQUEST_TIMEOUT | StatusCode::SERVICE_UNAVAILABLE => {}
            // An engine may fail for want of memory that it has a moment later.
            _ if self.code == "engine" => {}
            _ => set(header::HeaderName::from_static("x-should-retry"), "false"),
        }
        if self.status == StatusCode::UNAUTHORIZED {
            set(header::WWW_AUTHENTICATE, "Bearer");
        }
        // These may leave the body unread, and then no other request can follow it.
        if self.status.is_client_error() && self.status != StatusCode::BAD_REQUEST {
            set(header::CONNECTION, "close");
        }
        response
    }
}
