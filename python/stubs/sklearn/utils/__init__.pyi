class InputTags:
    allow_nan: bool
    categorical: bool
    string: bool

class TargetTags:
    required: bool

class Tags:
    input_tags: InputTags
    target_tags: TargetTags
