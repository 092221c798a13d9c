pub mod cli;
pub mod evolve;
pub mod input;
pub mod policy;
