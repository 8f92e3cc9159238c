from typing import final

from .readers import Reader

@final
class AddressReader(Reader): ...

@final
class GivenStream(Reader): ...
