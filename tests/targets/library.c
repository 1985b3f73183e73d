#include "target.h"

FRAME void NAME(long milliseconds) { spin(milliseconds); }
