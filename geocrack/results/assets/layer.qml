<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
{% macro options(values) %}
<Option type="Map">
  {% for name, value in values.items() if value %}
  <Option type="QString" name="{{ name }}" value="{{ value }}"/>
  {% endfor %}
</Option>
{% endmacro %}
{# The form from before QGIS 3.18, which every version reads, is half as long. #}
{% macro properties(values) %}
  {% for name, value in values.items() if value %}<prop k="{{ name }}" v="{{ value }}"/>{% endfor %}
{% endmacro %}
{% macro stroke(colour, weight, dash) %}
<layer class="SimpleLine">
  {{ properties({
    "line_color": colour, "line_width": (weight * screen_pixel_mm) | round(2),
    "joinstyle": "round", "capstyle": "flat" if dash else "round",
    "use_custom_dash": dash and 1, "customdash_unit": dash and "Point", "customdash": dash | join(";"),
  }) }}
</layer>
{% endmacro %}
{% macro painted(symbol, name, shape) %}
<symbol type="{{ shape }}" name="{{ name }}">
  {% if shape == "line" %}
  {% if symbol.casing %}{{ stroke(symbol.casing, symbol.weight + 1.5, symbol.dash) }}{% endif %}
  {{ stroke(symbol.colour, symbol.weight, symbol.dash) }}
  {% elif shape == "marker" %}
  <layer class="SimpleMarker">
    {{ properties({
      "name": "circle", "color": symbol.colour, "outline_color": symbol.casing,
      "outline_style": "solid" if symbol.casing else "no",
      "size": style.marker_size or (symbol.weight * screen_pixel_mm) | round(2),
      "size_unit": "MapUnit" if style.marker_size else "MM",
      "size_map_unit_scale": "3x:0,0,0,0,1,1",
    }) }}
  </layer>
  {% else %}
  {% if symbol.colour %}
  <layer class="SimpleFill">
    {{ properties({
      "color": "#%02x%s" | format((255 * style.opacity) | int, symbol.colour[1:]),
      "outline_style": "no",
    }) }}
  </layer>
  {% endif %}
  {{ stroke(symbol.casing, symbol.weight, symbol.dash) }}
  {% endif %}
</symbol>
{% endmacro %}
<qgis version="3.22.0" styleCategories="Symbology|Labeling|Fields|Forms|Actions|Rendering"
      labelsEnabled="{{ 1 if style.label else 0 }}" maxScale="0" minScale="{{ style.farthest_scale }}"
      hasScaleBasedVisibilityFlag="{{ 1 if style.farthest_scale else 0 }}">
  {% if style.rules | length == 1 and not style.rules[0].condition %}
  <renderer-v2 type="singleSymbol">
    <symbols>{{ painted(style.rules[0].symbol, 0, style.rules[0].shape or shape) }}</symbols>
  </renderer-v2>
  {% elif style.rules %}
  <renderer-v2 type="RuleRenderer" symbollevels="0">
    <rules key="rules">
      {% for rule in style.rules %}
      <rule key="rule{{ loop.index0 }}" symbol="{{ loop.index0 }}" label="{{ rule.symbol.label }}" filter="{{ rule.condition }}"/>
      {% endfor %}
    </rules>
    <symbols>
      {% for rule in style.rules %}
      {{ painted(rule.symbol, loop.index0, rule.shape or shape) }}
      {% endfor %}
    </symbols>
  </renderer-v2>
  {% endif %}
  {% if style.label %}
  <labeling type="simple">
    <settings>
      <text-style fieldName="{{ style.label }}" isExpression="1" fontSize="9" textColor="27,27,27,255">
        <text-buffer bufferDraw="1" bufferSize="0.8" bufferColor="255,255,255,255"/>
      </text-style>
      <placement placement="{{ 2 if shape == 'line' else 1 if shape == 'fill' else 0 }}" centroidInside="1"/>
      <rendering scaleVisibility="{{ 1 if style.label_scale else 0 }}" scaleMin="0" scaleMax="{{ style.label_scale }}"/>
    </settings>
  </labeling>
  {% endif %}
  <fieldConfiguration>
    <field name="fid"><editWidget type="Hidden"><config/></editWidget></field>
    {% for name, field in fields.items() if field.dtype in ["bool", "int64", "Int64"] or name in style.choices or name in style.decimals or name == "severity" %}
    <field name="{{ name }}">
      {% if name in style.choices %}
      <editWidget type="ValueMap"><config><Option type="Map"><Option type="List" name="map">
        {% for choice in style.choices[name] %}
        {{ options({choice or "(as the survey finds)": choice or "{2839923C-8B7D-419E-B84B-CA2FE9B80EC7}"}) }}
        {% endfor %}
      </Option></Option></config></editWidget>
      {% elif name in style.decimals %}
      <editWidget type="Range"><config>{{ options({"Precision": style.decimals[name] ~ "", "AllowNull": "true", "Min": "0", "Max": "1e7"}) }}</config></editWidget>
      {% elif name == "severity" and style.is_reviewed %}
      <editWidget type="UniqueValues"><config>{{ options({"Editable": "true"}) }}</config></editWidget>
      {% else %}
      <editWidget type="{{ 'CheckBox' if field.dtype == 'bool' else 'TextEdit' }}"><config/></editWidget>
      {% endif %}
    </field>
    {% endfor %}
  </fieldConfiguration>
  <aliases>
    {% for name, field in fields.items() %}
    <alias field="{{ name }}" name="{{ field.label }}"/>
    {% endfor %}
    {% for name in style.computed %}
    <alias field="{{ name }}" name="{{ name | capitalize }}"/>
    {% endfor %}
  </aliases>
  <defaults>
    {% for name, expression in style.defaults.items() %}
    <default field="{{ name }}" expression="{{ expression }}" applyOnUpdate="0"/>
    {% endfor %}
    {% if style.is_reviewed %}
    <default field="reviewer" expression="coalesce(nullif(@user_full_name, ''), @user_account_name)" applyOnUpdate="1"/>
    <default field="reviewed" expression="format_date(now(), 'yyyy-MM-ddTHH:mm:ss')" applyOnUpdate="1"/>
    {% endif %}
  </defaults>
  <constraints>
    {% for name in style.required %}
    <constraint field="{{ name }}" constraints="1" notnull_strength="1"/>
    {% endfor %}
  </constraints>
  <expressionfields>
    {% for name, expression in style.computed.items() %}
    <field name="{{ name }}" expression="{{ expression }}" type="10" typeName="string" length="0" precision="0"/>
    {% endfor %}
  </expressionfields>
  <editable>
    {% for name in style.decimals %}
    <field name="{{ name }}" editable="0"/>
    {% endfor %}
  </editable>
  {% if style.tabs %}
  <editorlayout>tablayout</editorlayout>
  <attributeEditorForm>
    {% for tab, names in style.tabs.items() %}
    <attributeEditorContainer name="{{ tab }}" groupBox="0" columnCount="1" showLabel="1">
      {% for name in names %}
      <attributeEditorField name="{{ name }}"/>
      {% endfor %}
    </attributeEditorContainer>
    {% endfor %}
  </attributeEditorForm>
  {% endif %}
  {% if style.is_reviewed %}
  <attributeactions>
    {% for name, state in [("Accept", "accepted"), ("Reject", "rejected")] %}
    {% set script %}
from qgis.core import QgsProject
layer = QgsProject.instance().mapLayer('[% @layer_id %]')
saves_at_once = not layer.isEditable() and layer.startEditing()
layer.changeAttributeValue([% $id %], layer.fields().lookupField('review'), '{{ state }}')
if saves_at_once: layer.commitChanges()
layer.triggerRepaint()
    {% endset %}
    <actionsetting id="{6e0c7ac4-0000-4000-8000-00000000000{{ loop.index }}}" type="1" name="{{ name }}" shortTitle="{{ name }}" action="{{ script | trim | replace('\n', '&#10;' | safe) }}">
      <actionScope id="Canvas"/><actionScope id="Feature"/>
    </actionsetting>
    {% endfor %}
  </attributeactions>
  {% endif %}
</qgis>
