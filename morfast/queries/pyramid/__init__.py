"""The extremes of any stored series over any period, from a pyramid of minima and maxima."""
