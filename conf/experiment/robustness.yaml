# @package _global_
# What each everyday flaw of a photo costs.
only_for: eval
protocols: [london]
conditions:
  [clean, rolled, small, blurred, masked, sunglasses, side_light, underexposed, jpeg_30, grey, clutter, in_12_megapixels]
