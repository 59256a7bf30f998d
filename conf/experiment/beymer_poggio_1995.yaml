# @package _global_
# Figure 16 and Table 1 of Beymer & Poggio (1995), and what the paper only proposes.
only_for: eval
protocols: [pointing-grid, london]
conditions: [half_rolled]
by_protocol:
  london: correspondence@within=segments  # It has no frames between 0° and 40° for optical flow to follow.

paper: finder=templates recognizer=templates
parallel: ${paper} synthesis=parallel
placed: correspondence=placed points=london/authors_landmarks.npz protocols=[london]
linear: ${paper} synthesis=linear correspondence=vectorizer recognizer.gradients=false

rows:
  # Figure 16, with the paper's settings.
  one_view: ${paper} synthesis=one_view
  mirror: ${paper} synthesis=mirror
  linear_classes: ${linear}
  parallel_deformation: ${parallel} correspondence=vectorizer prototype=0
  real_views: ${paper} real_views=true
  # Table 1. Prototype A with the vectorizer is the row above.
  parallel_vectorizer_b: ${parallel} correspondence=vectorizer prototype=1
  parallel_vectorizer_c: ${parallel} correspondence=vectorizer prototype=2
  parallel_segments_a: ${parallel} prototype=0
  parallel_segments_b: ${parallel} prototype=1
  parallel_segments_c: ${parallel} prototype=2
  parallel_flow_a: ${parallel} correspondence=flow prototype=0
  parallel_flow_b: ${parallel} correspondence=flow prototype=1
  parallel_flow_c: ${parallel} correspondence=flow prototype=2
  parallel_manual_a: ${parallel} ${placed} prototype=0
  parallel_manual_b: ${parallel} ${placed} prototype=1
  parallel_manual_c: ${parallel} ${placed} prototype=2
  linear_classes_5: ${linear} prototypes=5 protocols=[london]
  linear_classes_10: ${linear} prototypes=10 protocols=[london]
  linear_classes_20: ${linear} prototypes=20 protocols=[london]
  linear_classes_40: ${linear} prototypes=40 protocols=[london]
  # What the paper proposes.
  parallel_closest: ${parallel} prototype=closest
  parallel_combination: ${parallel} prototype=combination
  linear_shape_texture: ${paper} synthesis=linear_shape recognizer.gradients=false
  regularization_network: ${paper} synthesis=network recognizer.gradients=false
  virtual_smile: ${paper} synthesis=expression takes=smiling protocols=[london]
  coefficients: recognizer=coefficients
  # Ours. The first three add only evened light to the paper's settings. The others use the shipped finder.
  mirror_evened: ${paper} synthesis=mirror recognizer.evened=true
  parallel_deformation_evened: ${parallel} correspondence=vectorizer prototype=0 recognizer.evened=true
  real_views_evened: ${paper} real_views=true recognizer.evened=true
  patch_correlation: recognizer=shifted_patches synthesis=parallel prototype=combination
  vvtorch: ""
