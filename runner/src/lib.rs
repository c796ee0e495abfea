//! Runs, trials, agents and their records.
