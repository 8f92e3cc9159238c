from typing import final

from ..arrays.readers import Reader

@final
class AddressReader(Reader): ...

@final
class GivenStream(Reader): ...
