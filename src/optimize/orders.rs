//! Spreads tests over the orders of the tools, so that no words win by a tool's place in the list.

use serde_json::Value;

use crate::json;
use crate::record::TestInfo;
use crate::trace::ToolOrder;

pub const ORDERS: [ToolOrder; 2] = [ToolOrder::Listed, ToolOrder::Reversed];

/// Every test in every order.
pub fn in_each(tests: &[Value]) -> Vec<Value> {
    spread(tests, |_, _| true)
}

/// The tests take the orders in turn, which costs no more than one order. A critical test must hold
/// in each.
pub fn in_turn(tests: &[Value]) -> Vec<Value> {
    spread(tests, |test, order| {
        test % ORDERS.len() == order || TestInfo::of(&tests[test]).critical
    })
}

/// One order after the other, since a model's API caches a catalog that it has just read.
/// `runs_in` takes the index of a test and that of an order.
fn spread(tests: &[Value], runs_in: impl Fn(usize, usize) -> bool) -> Vec<Value> {
    let mut all = Vec::new();
    for (order_index, order) in ORDERS.iter().enumerate() {
        for (test_index, test) in tests.iter().enumerate() {
            if runs_in(test_index, order_index) {
                let mut test = test.clone();
                test["options"]["toolOrder"] = json::to_value(order);
                all.push(test);
            }
        }
    }
    all
}
