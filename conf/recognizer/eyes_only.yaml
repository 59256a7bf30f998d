# The default's features, on faces that are only aligned by the eyes.
_target_: vvtorch.recognition.EyeAligned
patches: ${parts.recognizer}
prior: ${parts.prior}
