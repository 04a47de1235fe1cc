"""The descriptions that Blender shows as tooltips."""

import bpy


def test_operators_and_properties_have_descriptions(addon):
    operators = [getattr(bpy.ops.l2r, name).get_rna_type() for name in dir(bpy.ops.l2r)]
    structs = addon.properties.portrait_settings.PortraitSettings.bl_rna, addon.preferences.Preferences.bl_rna
    properties = [
        definition
        for struct in structs
        for definition in struct.properties
        if definition.is_runtime and definition.type != "COLLECTION"
    ]
    assert len(properties) > 15
    assert [definition.identifier for definition in (*operators, *properties) if not definition.description] == []
