name: lambdaloss
