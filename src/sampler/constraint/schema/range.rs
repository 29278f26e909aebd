//! The numbers that a schema allows, in exact arithmetic.

use bigdecimal::{BigDecimal, One, Signed, Zero};

use super::json;

/// An exponent may have three digits where the number has bounds.
const LARGEST_EXPONENT: i64 = 999;

#[derive(Clone, Debug)]
pub(in crate::sampler::constraint) struct Bound {
    pub value: BigDecimal,
    pub is_exclusive: bool,
}

#[derive(Clone, Debug, Default)]
pub(in crate::sampler::constraint) struct Range {
    low: Option<Bound>,
    high: Option<Bound>,
    step: Option<BigDecimal>,
    members: Option<Vec<BigDecimal>>,
    /// It is written without a fraction or an exponent.
    pub is_integer: bool,
}

/// A JSON number, or the start of one.
pub(in crate::sampler::constraint) struct Numeral<'a> {
    is_negative: bool,
    whole: &'a str,
    fraction: Option<&'a str>,
    exponent: Option<&'a str>,
}

impl<'a> Numeral<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let split = |text: &'a str, marks: &[char]| match text.split_once(marks) {
            Some((before, after)) => (before, Some(after)),
            None => (text, None),
        };
        let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        let (mantissa, exponent) = split(text.strip_prefix('-').unwrap_or(text), &['e', 'E']);
        let (whole, fraction) = split(mantissa, &['.']);
        let is_sound = is_digits(whole)
            && (whole.len() < 2 || !whole.starts_with('0'))
            && fraction.is_none_or(|digits| !whole.is_empty() && is_digits(digits))
            && exponent.is_none_or(|exponent| {
                mantissa.ends_with(|last: char| last.is_ascii_digit())
                    && is_digits(exponent.strip_prefix(['+', '-']).unwrap_or(exponent))
            });
        is_sound.then_some(Self { is_negative: text.starts_with('-'), whole, fraction, exponent })
    }

    pub fn is_complete(&self) -> bool {
        let last = self.exponent.or(self.fraction).unwrap_or(self.whole);
        last.ends_with(|last: char| last.is_ascii_digit())
    }

    pub fn is_integer(&self) -> bool {
        self.fraction.is_none() && self.exponent.is_none()
    }
}

impl Range {
    pub fn of_members(members: Vec<BigDecimal>) -> Self {
        let is_integer = members.iter().all(BigDecimal::is_integer);
        Self { members: Some(members), is_integer, ..Self::default() }
    }

    pub fn raise_low(&mut self, bound: Bound) {
        if self.low.as_ref().is_none_or(|low| low.is_below(&bound.value)) {
            self.low = Some(bound);
        }
    }

    pub fn lower_high(&mut self, bound: Bound) {
        if self.high.as_ref().is_none_or(|high| high.is_above(&bound.value)) {
            self.high = Some(bound);
        }
    }

    /// Keeps the multiples of `step`, which is positive.
    pub fn add_step(&mut self, step: &BigDecimal) {
        self.step = Some(self.step.as_ref().map_or_else(|| step.clone(), |own| lcm(own, step)));
    }

    /// For ranges without members.
    pub fn intersect(&mut self, other: &Self) {
        other.low.iter().for_each(|low| self.raise_low(low.clone()));
        other.high.iter().for_each(|high| self.lower_high(high.clone()));
        other.step.iter().for_each(|step| self.add_step(step));
    }

    pub fn keep_integers(&mut self) {
        self.is_integer = true;
        if !self.is_unbounded() {
            self.add_step(&BigDecimal::one());
        }
    }

    pub fn is_unbounded(&self) -> bool {
        self.low.is_none() && self.high.is_none() && self.step.is_none() && self.members.is_none()
    }

    pub fn contains(&self, value: &BigDecimal) -> bool {
        (!self.is_integer || value.is_integer())
            && self.low.as_ref().is_none_or(|low| low.is_below(value))
            && self.high.as_ref().is_none_or(|high| high.is_above(value))
            && self.step.as_ref().is_none_or(|step| (value % step).is_zero())
            && self.members.as_ref().is_none_or(|members| members.contains(value))
    }

    pub fn is_empty(&self) -> bool {
        let (Some(low), Some(high)) = (&self.low, &self.high) else { return false };
        match &self.step {
            Some(step) => !high.is_above(&first_multiple(low, step)),
            None => !(low.is_below(&high.value) && high.is_above(&low.value)),
        }
    }

    /// Whether `text` is a JSON number in the range.
    pub fn has_numeral(&self, text: &str) -> bool {
        Numeral::parse(text).is_some_and(|numeral| {
            numeral.is_complete()
                && (!self.is_integer || numeral.is_integer())
                && (self.is_unbounded() || json::number(text).is_some_and(|n| self.contains(&n)))
        })
    }

    /// Whether a JSON number in the range starts with `text`. Under bounds, an exponent may only
    /// follow digits that are in the range themselves.
    pub fn has_numeral_starting(&self, text: &str) -> bool {
        let numeral = Numeral::parse(text).filter(|start| !self.is_integer || start.is_integer());
        let Some(Numeral { is_negative, whole, fraction, exponent }) = numeral else {
            return false;
        };
        if self.is_unbounded() {
            return true;
        }
        if let Some(exponent) = exponent {
            let mantissa = json::number(&text[..text.len() - exponent.len() - 1]);
            return mantissa.is_some_and(|mantissa| self.has_exponent(&mantissa, exponent));
        }
        if whole.is_empty() {
            return !is_negative || self.meets(true, &BigDecimal::zero(), None);
        }
        let decimals = fraction.unwrap_or_default();
        let Some(mut least) = json::number(&format!("{whole}.{decimals}0")) else { return false };
        let mut width = BigDecimal::new(1.into(), decimals.len() as i64);
        let may_grow = fraction.is_none() && whole != "0";
        // Each further digit before the point moves the window to ten times as far.
        while self.meets(is_negative, &least, None) {
            if self.meets(is_negative, &least, Some(&least + &width)) {
                return true;
            } else if !may_grow {
                break;
            }
            (least, width) = (least * BigDecimal::from(10), width * BigDecimal::from(10));
        }
        false
    }

    fn has_exponent(&self, mantissa: &BigDecimal, start: &str) -> bool {
        let digits = start.trim_start_matches(['+', '-']);
        let sign = if start.starts_with('-') { -1 } else { 1 };
        let is_written = |size: &i64| {
            let widths = size.to_string().len()..=3;
            widths.into_iter().any(|width| format!("{size:0width$}").starts_with(digits))
        };
        self.contains(mantissa)
            && (0..=LARGEST_EXPONENT)
                .filter(is_written)
                .any(|size| self.contains(&(mantissa * BigDecimal::new(1.into(), -sign * size))))
    }

    /// Whether it has a number of this sign whose size is at least `least`, and below `beyond`.
    fn meets(&self, is_negative: bool, least: &BigDecimal, beyond: Option<BigDecimal>) -> bool {
        let mut window = Self { members: None, ..Self::default() };
        if is_negative {
            // A minus promises a number below zero.
            window.high = Some(Bound { value: -least, is_exclusive: least.is_zero() });
            window.low = beyond.map(|size| Bound { value: -size, is_exclusive: true });
        } else {
            window.low = Some(Bound { value: least.clone(), is_exclusive: false });
            window.high = beyond.map(|value| Bound { value, is_exclusive: true });
        }
        if let Some(members) = &self.members {
            return members.iter().any(|member| window.contains(member));
        }
        window.intersect(self);
        !window.is_empty()
    }

    /// The number in the range that is closest to `value`. Beside an exclusive bound there is no
    /// such number, so it takes the closest that has as few decimals as `value`, or two.
    pub fn nearest(&self, value: &BigDecimal) -> Option<BigDecimal> {
        let closest =
            |numbers: Vec<BigDecimal>| numbers.into_iter().min_by_key(|n| (n - value).abs());
        if let Some(members) = &self.members {
            return closest(members.clone());
        }
        let on_grid = |step: &BigDecimal| {
            let here = Bound { value: value.clone(), is_exclusive: false };
            let up = [Some(&here), self.low.as_ref()].into_iter().flatten();
            let down = [Some(&here), self.high.as_ref()].into_iter().flatten();
            let up = up.map(|bound| first_multiple(bound, step));
            let down = down.map(|bound| -first_multiple(&bound.mirrored(), step));
            let bounds = [&self.low, &self.high].into_iter().flatten().map(|b| b.value.clone());
            closest(up.chain(down).chain(bounds).filter(|number| self.contains(number)).collect())
        };
        match &self.step {
            Some(step) => on_grid(step),
            None => {
                let decimals = value.normalized().fractional_digit_count().max(2);
                let finest = decimals.max(self.decimals_needed() as i64 + 1);
                (decimals..=finest).find_map(|scale| on_grid(&BigDecimal::new(1.into(), scale)))
            }
        }
    }

    /// The most digits before the point that any of its keywords has, if that is a count which a
    /// document could show. The bounds of a double are not, unless the range lies beyond them.
    pub fn digits_needed(&self) -> usize {
        const SHOWN: usize = 100;
        let is_demanded =
            !self.meets(false, &BigDecimal::zero(), Some(BigDecimal::new(1.into(), -100)))
                && !self.meets(true, &BigDecimal::zero(), Some(BigDecimal::new(1.into(), -100)));
        let digits = self.keywords().map(|number| number.order_of_magnitude().max(0) as usize + 1);
        digits.filter(|&digits| is_demanded || digits <= SHOWN).max().unwrap_or(0)
    }

    /// The most digits after the point that any of its keywords has.
    pub fn decimals_needed(&self) -> usize {
        self.keywords()
            .map(|number| number.fractional_digit_count().max(0) as usize)
            .max()
            .unwrap_or(0)
    }

    fn keywords(&self) -> impl Iterator<Item = &BigDecimal> {
        let bounds = [&self.low, &self.high].into_iter().flatten().map(|bound| &bound.value);
        bounds.chain(&self.step).chain(self.members.iter().flatten())
    }
}

impl Bound {
    /// Whether `value` passes this as a lower bound.
    fn is_below(&self, value: &BigDecimal) -> bool {
        if self.is_exclusive { self.value < *value } else { self.value <= *value }
    }

    fn is_above(&self, value: &BigDecimal) -> bool {
        if self.is_exclusive { self.value > *value } else { self.value >= *value }
    }

    fn mirrored(&self) -> Self {
        Self { value: -&self.value, ..*self }
    }
}

/// The least multiple of `step` that passes `low`.
fn first_multiple(low: &Bound, step: &BigDecimal) -> BigDecimal {
    let towards_zero = &low.value - &low.value % step;
    if low.is_below(&towards_zero) { towards_zero } else { towards_zero + step }
}

fn lcm(a: &BigDecimal, b: &BigDecimal) -> BigDecimal {
    let scale = a.fractional_digit_count().max(b.fractional_digit_count());
    let [a, b] = [a, b].map(|number| number.with_scale(scale).into_bigint_and_exponent().0);
    let (mut divisor, mut rest) = (a.clone(), b.clone());
    while rest.is_positive() {
        (divisor, rest) = (rest.clone(), divisor % rest);
    }
    BigDecimal::new(a / divisor * b, scale)
}
