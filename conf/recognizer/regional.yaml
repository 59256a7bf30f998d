_target_: vvtorch.recognition.RegionalViewspace
front: ${parts.recognizer}
regions: 60
width: null
negatives: true
whiten: true
with_modules: true
