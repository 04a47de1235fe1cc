from .core.errors import Error as Error
from .engines.common.group import Group as Group
from .engines.common.portrait import Portrait as Portrait
from .engines.group_lifting import lift_all as lift_all
from .engines.mesh.footage import Footage as Footage
from .engines.mesh.footage import lift_footage as lift_footage
from .engines.registry import lift as lift
from .light_estimation.reference import Reference as Reference
from .scene.bust import Bust as Bust
from .scene.bust import Textures as Textures
from .scene.camera import Camera as Camera
from .scene.camera import Window as Window
from .scene.edit import Edit as Edit
from .scene.frame import Frame as Frame
from .scene.light import Light as Light
from .scene.look import Look as Look

__version__: str
