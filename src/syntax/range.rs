//! The values that `$gt`, `$gte`, `$lt`, `$lte` and `$approx` allow: numbers, or ISO dates and
//! times.

use std::cmp::Ordering;
use std::fmt;

use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime};
use serde_json::{Number, Value};

use crate::failure::{Failure, Result};
use crate::json;

pub const QUOTE_THE_DATE: &str =
    "promptfoo turns a date without quotes into that. Quote it, as in '2027-01-05'.";

#[derive(Debug, Clone)]
pub enum Range {
    /// One or more, all of one kind.
    Bounds(Vec<Bound>),
    Near {
        value: f64,
        tolerance: f64,
    },
}

#[derive(Debug, Clone)]
pub struct Bound {
    /// The side of the limit that is allowed.
    side: Ordering,
    is_inclusive: bool,
    limit: Point,
    written: Value,
}

#[derive(Debug, Clone)]
enum Point {
    Number(Number),
    Date(NaiveDate),
    /// What the clock showed, and where, if the text says.
    Moment(NaiveDateTime, Option<FixedOffset>),
    Time(NaiveTime),
}

impl Range {
    pub const OPERATORS: [&str; 4] = ["$gt", "$gte", "$lt", "$lte"];

    /// From the operators of one map, each with its operand.
    pub fn between(operators: &[(&str, Value)]) -> Result<Self> {
        let bounds: Vec<_> = operators
            .iter()
            .map(|(name, operand)| Bound::new(name, operand))
            .collect::<Result<_>>()?;
        for lower in bounds.iter().filter(|one| one.side == Ordering::Greater) {
            for upper in bounds.iter().filter(|one| one.side == Ordering::Less) {
                if !lower.leaves_room_below(upper) {
                    return Err(Failure::config(format!("nothing is {lower} and {upper}"))
                        .hint("Correct one of the two."));
                }
            }
        }
        Ok(Self::Bounds(bounds))
    }

    pub fn near(operand: &Value) -> Result<Self> {
        let number = |item: &Value| match Point::read(item)? {
            Point::Number(number) => number.as_f64(),
            _ => None,
        };
        match json::items(operand).iter().map(number).collect::<Vec<_>>()[..] {
            [Some(value), Some(tolerance @ 0.0..)] => Ok(Self::Near { value, tolerance }),
            _ => Err(Failure::config(format!("`$approx` cannot be {operand}"))
                .hint("It takes a number and how far off it may be, as in [19.99, 0.01].")),
        }
    }

    /// `None` when the value is of another kind, as "tomorrow" is to a date.
    pub fn contains(&self, actual: &Value) -> Option<bool> {
        match (self, Point::read(actual)?) {
            (Self::Bounds(bounds), point) => bounds
                .iter()
                .try_fold(true, |so_far, bound| Some(bound.allows(&point)? && so_far)),
            (Self::Near { value, tolerance }, Point::Number(number)) => {
                let number = number.as_f64()?;
                // In binary, 20.0 - 19.99 is a little more than 0.01.
                let rounding = f64::EPSILON * value.abs().max(number.abs());
                Some((number - value).abs() <= tolerance + rounding)
            }
            (Self::Near { .. }, _) => None,
        }
    }

    pub fn is_of_numbers(&self) -> bool {
        self.contains(&0.into()).is_some()
    }
}

impl Bound {
    fn new(name: &str, operand: &Value) -> Result<Self> {
        let limit = Point::read(operand).ok_or_else(|| {
            let hint = if *operand == serde_json::json!({}) {
                QUOTE_THE_DATE
            } else {
                "It takes a number, or an ISO date or time such as '2027-01-05' or '2027-01-05T09:30Z'."
            };
            Failure::config(format!("`{name}` cannot be {operand}")).hint(hint)
        })?;
        Ok(Self {
            side: if name.starts_with("$gt") {
                Ordering::Greater
            } else {
                Ordering::Less
            },
            is_inclusive: name.ends_with('e'),
            limit,
            written: operand.clone(),
        })
    }

    fn allows(&self, point: &Point) -> Option<bool> {
        let side = point.compared_with(&self.limit)?;
        Some(side == self.side || (side == Ordering::Equal && self.is_inclusive))
    }

    fn leaves_room_below(&self, upper: &Self) -> bool {
        match self.limit.compared_with(&upper.limit) {
            Some(Ordering::Less) => true,
            // A date stands for its whole day, so a moment may be equal to it and still leave room.
            Some(Ordering::Equal) => {
                let is_mixed =
                    std::mem::discriminant(&self.limit) != std::mem::discriminant(&upper.limit);
                (self.is_inclusive || is_mixed) && upper.is_inclusive
            }
            _ => false,
        }
    }
}

impl Point {
    /// A number may come as text, as prices and the results of tools do.
    fn read(value: &Value) -> Option<Self> {
        let text = match value {
            Value::Number(number) => return Some(Self::Number(number.clone())),
            other => other.as_str()?.trim(),
        };
        let text_with_t = text.replacen(' ', "T", 1);
        let with_offset = |format| DateTime::parse_from_str(&text_with_t, format).ok();
        let local = |format| NaiveDateTime::parse_from_str(&text_with_t, format).ok();
        if let Ok(number) = text.parse() {
            Some(Self::Number(number))
        } else if let Some(moment) = with_offset("%FT%T%.f%#z").or(with_offset("%FT%R%#z")) {
            Some(Self::Moment(moment.naive_local(), Some(*moment.offset())))
        } else if let Some(moment) = local("%FT%T%.f").or(local("%FT%R")) {
            Some(Self::Moment(moment, None))
        } else if let Some(date) = iso_date(text) {
            Some(Self::Date(date))
        } else {
            text.parse().ok().map(Self::Time)
        }
    }

    fn compared_with(&self, limit: &Self) -> Option<Ordering> {
        Some(match (self, limit) {
            (Self::Number(own), Self::Number(limit)) => match own.as_i128().zip(limit.as_i128()) {
                Some((own, limit)) => own.cmp(&limit),
                None => own.as_f64()?.partial_cmp(&limit.as_f64()?)?,
            },
            (Self::Date(own), Self::Date(limit)) => own.cmp(limit),
            (Self::Date(own), Self::Moment(limit, _)) => own.and_time(NaiveTime::MIN).cmp(limit),
            (Self::Moment(own, _), Self::Date(limit)) => own.date().cmp(limit),
            (Self::Moment(own, Some(here)), Self::Moment(limit, Some(there))) => own
                .checked_sub_offset(*here)?
                .cmp(&limit.checked_sub_offset(*there)?),
            (Self::Moment(own, _), Self::Moment(limit, _)) => own.cmp(limit),
            (Self::Time(own), Self::Time(limit)) => own.cmp(limit),
            (Self::Moment(own, _), Self::Time(limit)) => own.time().cmp(limit),
            _ => return None,
        })
    }
}

/// Only `2027-01-05`. chrono would also take `5-1-27`, as a day in the year 5.
pub fn iso_date(text: &str) -> Option<NaiveDate> {
    text.parse()
        .ok()
        .filter(|date: &NaiveDate| date.to_string() == text)
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.side == Ordering::Less {
            "<"
        } else {
            ">"
        };
        let or_equal = if self.is_inclusive { "=" } else { "" };
        write!(f, "{sign}{or_equal} {}", self.written)
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bounds(bounds) => {
                let each: Vec<_> = bounds.iter().map(Bound::to_string).collect();
                f.write_str(&each.join(" and "))
            }
            Self::Near { value, tolerance } => write!(f, "{value} ± {tolerance}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_are_compared_by_what_they_mean() {
        for (name, limit, actual, is_in) in [
            ("$gt", json!(9), json!("10"), Some(true)),
            ("$gt", json!("9"), json!(9.0), Some(false)),
            ("$gte", json!(9), json!(9.0), Some(true)),
            (
                "$lt",
                json!("9007199254740993"),
                json!(9007199254740992u64),
                Some(true),
            ),
            (
                "$lte",
                json!("2027-01-05"),
                json!("2027-01-05T23:59:00-08:00"),
                Some(true),
            ),
            (
                "$gt",
                json!("2027-01-05"),
                json!("2027-01-05 10:00"),
                Some(false),
            ),
            (
                "$gt",
                json!("2027-01-05T09:00Z"),
                json!("2027-01-05T10:00:00.5+02:00"),
                Some(false),
            ),
            (
                "$gt",
                json!("2027-01-05T09:00"),
                json!("2027-01-05T10:00:00+02:00"),
                Some(true),
            ),
            (
                "$gte",
                json!("2027-01-05T09:00"),
                json!("2027-01-05"),
                Some(false),
            ),
            ("$lt", json!("17:00"), json!("09:30:15"), Some(true)),
            (
                "$lt",
                json!("17:00"),
                json!("2027-01-05T18:00Z"),
                Some(false),
            ),
            ("$lt", json!("2027-01-05"), json!("5-1-27"), None),
            ("$lt", json!("2027-01-05"), json!("tomorrow"), None),
            ("$lt", json!("2027-01-05"), json!(3), None),
            ("$lt", json!(5), json!(null), None),
            ("$lt", json!(5), json!(false), None),
        ] {
            let range = Range::between(&[(name, limit)]).unwrap();
            assert_eq!(range.contains(&actual), is_in, "{actual} {range}");
        }
    }

    #[test]
    fn a_tolerance_includes_its_ends() {
        let range = Range::near(&json!([19.99, 0.01])).unwrap();
        let is_near = |number: f64| range.contains(&number.into()).unwrap();
        assert_eq!(
            [19.97, 19.98, 20.0, 20.001].map(is_near),
            [false, true, true, false]
        );
        for operand in [json!(5), json!([5]), json!([5, -1]), json!(["a", 1])] {
            assert!(Range::near(&operand).is_err(), "{operand}");
        }
    }

    #[test]
    fn a_range_that_nothing_is_in_is_refused() {
        let has_room = |lower, upper| Range::between(&[lower, upper]).is_ok();
        assert!(has_room(("$gte", json!(5)), ("$lte", json!(5))));
        assert!(has_room(
            ("$gt", json!("2027-01-05T09:00")),
            ("$lte", json!("2027-01-05"))
        ));
        assert!(!has_room(("$gt", json!(5)), ("$lte", json!(5))));
        assert!(!has_room(("$gt", json!(5)), ("$lt", json!(3))));
        assert!(!has_room(("$gt", json!(5)), ("$lt", json!("2027-01-05"))));
    }
}
