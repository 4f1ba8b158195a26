# Every key, with its default. docs/keys.md explains them.
defaults:
  - _self_
  - ranker: lightgbm
  - objective: blend
  - ties: auto
  - unjudged: auto
  - pairs: auto
  - weighting: auto
  - override hydra/launcher: local
  - override hydra/sweeper: grid
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

name: null
seed: 0
gain: exponential
debias: auto
baseline: null
fail_on: []

data:
  path: null
  layout: null
  encoding: utf-8
  judgments: null
  clicks: null
  model_labels: []
  labels_by: null
  model_authors: []
  columns:
    query: null
    doc: null
    label: null
    fold: null
    weight: null
    group: null
    time: null
    segment: null
    show: null
    click: null
    position: null
    session: null
    impressions: null
    randomised: null
    propensity: null
    text: null
    date: null
    author: null
    model_label: null
    score: null
    rank: null
  incumbent: null
  baselines: []
  sparse_models: null
  features: null
  feature_sets: {}
  without: null
  categorical: []
  grades: null
  duplicates: null
  negative: auto
  scale: null
  only_positives: null
  self_matches: keep
  trusted: []
  pool: {depth: null}
  candidates: {depth: null}
  simulator: {queries: 400, seed: 0, sessions: 0}

split: {folds: null, seed: 0}

# The members of a group share these keys, so that any of them sweeps with any setting. Null is the member's own default.
ranker: {recipe: robust, rounds: auto, learning_rate: auto, leaves: auto, patience: auto, monotone: {}, params: {}}
objective:
  name: null
  sigma: null
  margin: null
  temperature: null
  threshold: null
  mapping: null
  metric: null
  damping: null
  mu: null
  squares: null
  noise: null
  draws: null
  loss: null
unjudged: {weight: null}
pairs: {k: null, partners: null, budget: null, unbiased: null}

eval:
  metric: ndcg@10
  metrics: [ndcg@5, map, mrr]
  preset: null
  gain: null
  ties: null
  empty: null
  relevant: null
  map_divisor: null
  top_grade: null
  persistence: null
  min_effect: 0.01
  confidence: 0.95

judge: {budget: null, random_share: 0.5, contributors: [], depth: null}
tracking: {uri: null, experiment: ltr-harness}

hydra:
  output_subdir: null
  callbacks:
    credentials: {_target_: harness.cli.hydra_edge.HideCredentials}
  sweep:
    dir: outputs/hydra
    subdir: .
