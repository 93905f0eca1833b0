"""The maths of PARL: reward terms, schedules, advantages and losses."""
