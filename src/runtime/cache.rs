//! Work that a provider's next test nearly always wants again.

use parking_lot::Mutex;

/// Holds one value: the last that was made. The key is the content that it was made from.
pub struct Cache<Key, Value>(Mutex<Option<(Key, Value)>>);

impl<Key, Value> Default for Cache<Key, Value> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<Key: PartialEq, Value: Clone> Cache<Key, Value> {
    pub fn get(&self, key: Key, make: impl FnOnce(&Key) -> Value) -> Value {
        let Ok(value) = self.try_get(key, |key| Ok::<_, std::convert::Infallible>(make(key)));
        value
    }

    /// A failure is not remembered.
    pub fn try_get<Error>(
        &self,
        key: Key,
        make: impl FnOnce(&Key) -> Result<Value, Error>,
    ) -> Result<Value, Error> {
        if let Some((_, value)) = self.0.lock().as_ref().filter(|(last, _)| *last == key) {
            return Ok(value.clone());
        }
        let value = make(&key)?;
        *self.0.lock() = Some((key, value.clone()));
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_success_for_the_last_key_is_reused() {
        let memo = Cache::default();
        assert_eq!(memo.try_get('a', |_| Err(())), Err(()));
        let made =
            [('a', 1), ('a', 2), ('b', 3), ('a', 4)].map(|(key, value)| memo.get(key, |_| value));
        assert_eq!(made, [1, 1, 3, 4]);
    }
}
