from shapeguard._C_checks import *  # noqa: F403
from shapeguard._C_symbols import *  # noqa: F403
from shapeguard._C_watch import *  # noqa: F403
