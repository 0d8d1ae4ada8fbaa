"""An event-sourced batch scheduler that speaks Volcano's API, and a flight recorder for Volcano clusters."""
