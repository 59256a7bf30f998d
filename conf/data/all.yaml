# @package _global_
sets: [london, pointing04]
protocols: [london, london-turned, pointing-grid, pointing-wide, pointing-far, orl, london-strangers, orl-strangers]
