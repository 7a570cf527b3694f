//! A stand-in for a router, where a mixture of experts is timed without its weights.

use super::{Built, Call, Item, Operand, refuse};

const MAX_EXPERTS: u64 = 1 << 16;
const MAX_DRAWS: u64 = 1 << 24;

/// How many tokens each expert gets, if each token draws `chosen` different ones with equal odds.
pub fn uniform_loads(call: &mut Call<'_>) -> Built<Item> {
    let tokens = call.required("tokens", Operand::count)?;
    let experts = call.required("experts", Operand::count)?;
    let chosen = call.required("chosen", Operand::count)?;
    let seeds = call.optional("seed", Operand::counts)?.unwrap_or(vec![0]);
    if !(1..=experts).contains(&chosen) {
        return refuse(format!("a token cannot choose {chosen} of {experts} experts"));
    } else if experts > MAX_EXPERTS || tokens.saturating_mul(chosen) > MAX_DRAWS {
        return refuse("at most 2^24 draws are made, among at most 2^16 experts");
    }
    let mix = |mixed, seed| fastrand::Rng::with_seed(mixed ^ seed).u64(..);
    let mut random = fastrand::Rng::with_seed(seeds.into_iter().fold(0, mix));
    let (mut order, mut loads) = (Vec::from_iter(0..experts as usize), vec![0; experts as usize]);
    for place in (0..tokens).flat_map(|_| 0..chosen) {
        order.swap(place as usize, random.u64(place..experts) as usize);
        loads[order[place as usize]] += 1;
    }
    Ok(Item::list(loads))
}
