# @package _global_
# Figure 16 and Table 1 of Beymer & Poggio (1995), and what the paper only proposes.
only_for: eval
protocols: [pointing-sitting, pointing-grid, london]
conditions: [half_rolled]
by_protocol:
  pointing-sitting: folds=true            # All 15 people, each half with the other as its prototypes.
  london: correspondence@within=segments  # It has no frames between 0° and 40° for optical flow to follow.

paper: finder=templates recognizer=templates
parallel: ${paper} synthesis=parallel
placed: correspondence=placed points=london/authors_landmarks.npz protocols=[london]
linear: ${paper} synthesis=linear_regional takes=neutral recognizer.gradients=false
across: protocols=[pointing-grid,london]

rows:
  # Figure 16, with the paper's settings.
  one_view: ${paper} synthesis=one_view
  mirror: ${paper} synthesis=mirror
  linear_classes: ${linear}
  parallel_deformation: ${parallel} correspondence=vectorizer prototype=0
  real_views: ${paper} real_views=true
  # Where the points go: one stage swapped at a time.
  linear_classes_whole: ${paper} synthesis=linear correspondence=vectorizer recognizer.gradients=false
  linear_classes_residual: ${linear} recognizer.gradients=true synthesis.inner.residual=true
  parallel_shipped_finder: ${parallel} finder=shipped prototype=combination protocols=[london]
  real_views_shipped_finder: ${paper} finder=shipped real_views=true protocols=[london]
  real_views_small_templates: ${paper} real_views=true recognizer.box=[12,16] protocols=[london]
  # Table 1. Prototype A with the vectorizer is the row above.
  parallel_vectorizer_b: ${parallel} correspondence=vectorizer prototype=1 ${across}
  parallel_vectorizer_c: ${parallel} correspondence=vectorizer prototype=2 ${across}
  parallel_segments_a: ${parallel} prototype=0 ${across}
  parallel_segments_b: ${parallel} prototype=1 ${across}
  parallel_segments_c: ${parallel} prototype=2 ${across}
  parallel_flow_a: ${parallel} correspondence=flow prototype=0 ${across}
  parallel_flow_b: ${parallel} correspondence=flow prototype=1 ${across}
  parallel_flow_c: ${parallel} correspondence=flow prototype=2 ${across}
  parallel_manual_a: ${parallel} ${placed} prototype=0
  parallel_manual_b: ${parallel} ${placed} prototype=1
  parallel_manual_c: ${parallel} ${placed} prototype=2
  linear_classes_5: ${linear} prototypes=5 protocols=[london]
  linear_classes_10: ${linear} prototypes=10 protocols=[london]
  linear_classes_20: ${linear} prototypes=20 protocols=[london]
  linear_classes_40: ${linear} prototypes=40 protocols=[london]
  # What the paper proposes.
  parallel_closest: ${parallel} prototype=closest ${across}
  parallel_combination: ${parallel} prototype=combination
  linear_shape_texture: ${paper} synthesis=linear_shape recognizer.gradients=false ${across}
  regularization_network: ${paper} synthesis=network recognizer.gradients=false ${across}
  virtual_smile: ${paper} synthesis=expression takes=smiling protocols=[london]
  coefficients: recognizer=coefficients ${across}
  # Ours. The first three add only evened light to the paper's settings. The others use the shipped finder.
  mirror_evened: ${paper} synthesis=mirror recognizer.evened=true ${across}
  parallel_deformation_evened: ${parallel} correspondence=vectorizer prototype=0 recognizer.evened=true ${across}
  real_views_evened: ${paper} real_views=true recognizer.evened=true ${across}
  patch_correlation: recognizer=shifted_patches synthesis=parallel prototype=combination ${across}
  vvtorch: folds=false
