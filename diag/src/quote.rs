//! Quoted names, as assembly and `.tir` write them. The escapes are `\"`, `\\` and `\u{…}`.

use std::borrow::Cow;

/// What the text between two quotes stands for, unless it has an unknown escape.
pub fn unescape(mut text: &str) -> Option<Cow<'_, str>> {
    let mut name = String::new();
    while let Some((plain, escape)) = text.split_once('\\') {
        let (character, rest) = match escape.split_at_checked(1)? {
            ("\"", rest) => ('"', rest),
            ("\\", rest) => ('\\', rest),
            ("u", rest) => {
                let (digits, rest) = rest.strip_prefix('{')?.split_once('}')?;
                (char::from_u32(u32::from_str_radix(digits, 16).ok()?)?, rest)
            }
            _ => return None,
        };
        name.push_str(plain);
        name.push(character);
        text = rest;
    }
    Some(if name.is_empty() { text.into() } else { (name + text).into() })
}

/// The name that a bare word or a quoted one spells.
pub fn unquote(token: &str) -> Cow<'_, str> {
    let inner = token.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    inner.and_then(unescape).unwrap_or(token.into())
}

pub fn quote(name: &str) -> String {
    let mut quoted = String::from('"');
    for character in name.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            _ if character.is_control() || character == char::REPLACEMENT_CHARACTER => {
                quoted.extend(character.escape_unicode())
            }
            _ => quoted.push(character),
        }
    }
    quoted + "\""
}
