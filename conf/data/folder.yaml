# @package _global_
# `faces` is a folder with a folder of photos for each person, and no other labels.
sets: [folder]
protocols: [folder, folder-strangers]
adapt: true  # For training. With thousands of people, adapt=false trains a new recognizer.
