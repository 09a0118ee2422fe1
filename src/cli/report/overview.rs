//! Everything that a report says, before it takes a form.

use serde::Serialize;

use crate::report::blame::{self, Suspect};
use crate::report::fixes::{self, Fix};
use crate::report::order::{self, OrderEffect};
use crate::report::results::Results;
use crate::report::summary::{Figures, Selections, ServerSide, Summary};

/// This is the JSON. The text and the page add up the columns, and the JSON leaves that to its reader.
#[derive(Serialize)]
pub struct Overview<'a> {
    pub providers: Vec<Summary<'a>>,
    pub suspects: Vec<Suspect<'a>>,
    pub fixes: Vec<Fix<'a>>,
    #[serde(rename = "orderEffects")]
    pub order_effects: Vec<OrderEffect<'a>>,
    #[serde(skip)]
    pub results: &'a Results,
    #[serde(skip)]
    pub figures: Figures,
    #[serde(skip)]
    pub selection: Selections,
    #[serde(skip)]
    pub server: ServerSide<'a>,
}

impl<'a> Overview<'a> {
    pub fn of(results: &'a Results) -> Self {
        let suspects = blame::suspects(results);
        let columns = results.columns.iter();
        Self {
            providers: columns.map(|column| Summary::of(column, results)).collect(),
            fixes: fixes::fixes(results, &suspects),
            order_effects: order::effects(results),
            figures: Figures::of(results.runs()),
            selection: Selections::of(results.runs()),
            server: ServerSide::of(results.runs(), results),
            suspects,
            results,
        }
    }
}
