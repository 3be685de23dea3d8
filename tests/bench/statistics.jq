# What the benchmark's reports share.

def median: sort | (.[(length - 1) / 2 | floor] + .[length / 2 | floor]) / 2;
def tenths: . * 10 | round / 10;
def hundredths: . * 100 | round / 100;
def spread(rounded): "\(median | rounded) s (\(min | rounded) to \(max | rounded) s)";
