"""The evaluate job: score each model on blocks of triplets, and sum them up."""
