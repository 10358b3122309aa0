# The chapters in the order shown, each with those that must run with it. NAME stands for NAME.ipynb.
# The decisions come first, and then their evidence.
summary: [impact, release, proxy, planning, duration, areas, audit, fit, tails, triage, experiments]
impact: [audit]
release: [audit]
proxy: [audit]
planning: [audit]
duration: [audit]
areas: [audit]
audit: []
fit: [audit]
tails: [audit]
triage: [audit]
experiments: [audit]
