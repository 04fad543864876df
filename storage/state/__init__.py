"""What is kept between runs: experiments, their looks, runs, alerts and the outbox."""
