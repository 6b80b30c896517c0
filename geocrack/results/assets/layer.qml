<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
{% macro options(values) %}
<Option type="Map">
  {% for name, value in values.items() %}
  <Option type="QString" name="{{ name }}" value="{{ value }}"/>
  {% endfor %}
</Option>
{% endmacro %}
{% macro stroke(colour, weight, dash, pass) %}
<layer class="SimpleLine" enabled="1" pass="{{ pass }}">
  {{ options({
    "line_color": colour, "line_width": (weight * screen_pixel_mm) | round(2),
    "line_width_unit": "MM", "joinstyle": "round", "capstyle": "flat" if dash else "round",
    "use_custom_dash": 1 if dash else 0, "customdash_unit": "Point",
    "customdash": dash | join(";") or "5;2",
  }) }}
</layer>
{% endmacro %}
{% macro painted(symbol, name, shape) %}
<symbol type="{{ shape }}" name="{{ name }}" alpha="1" clip_to_extent="1">
  {% if shape == "line" %}
  {{ stroke(symbol.casing, symbol.weight + 1.5, symbol.dash, 0) }}
  {{ stroke(symbol.colour, symbol.weight, symbol.dash, 1) }}
  {% elif shape == "marker" %}
  <layer class="SimpleMarker" enabled="1">
    {{ options({
      "name": "circle", "color": symbol.colour, "outline_color": symbol.casing,
      "outline_style": "solid" if symbol.casing else "no",
      "size": style.marker_size or (symbol.weight * screen_pixel_mm) | round(2),
      "size_unit": "MapUnit" if style.marker_size else "MM",
      "size_map_unit_scale": "3x:0,0,0,0,1,1",
    }) }}
  </layer>
  {% else %}
  {% if symbol.colour %}
  <layer class="SimpleFill" enabled="1">
    {{ options({
      "color": "#%02x%s" | format((255 * style.opacity) | int, symbol.colour[1:]),
      "outline_style": "no",
    }) }}
  </layer>
  {% endif %}
  {{ stroke(symbol.casing, symbol.weight, symbol.dash, 0) }}
  {% endif %}
</symbol>
{% endmacro %}
<qgis version="3.22.0" styleCategories="Symbology|Labeling|Fields|Forms|Rendering"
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
    {% for name, field in fields.items() %}
    <field name="{{ name }}">
      {% if name in style.choices %}
      <editWidget type="ValueMap"><config><Option type="Map"><Option type="List" name="map">
        {% for choice in style.choices[name] %}
        {{ options({choice: choice}) }}
        {% endfor %}
      </Option></Option></config></editWidget>
      {% else %}
      <editWidget type="{{ 'CheckBox' if field.dtype == 'bool' else 'TextEdit' }}"><config/></editWidget>
      {% endif %}
    </field>
    {% endfor %}
  </fieldConfiguration>
  <aliases>
    {% for name, field in fields.items() %}
    <alias field="{{ name }}" index="{{ loop.index }}" name="{{ field.label }}"/>
    {% endfor %}
  </aliases>
  <defaults>
    {% for name, expression in style.defaults.items() %}
    <default field="{{ name }}" expression="{{ expression }}" applyOnUpdate="0"/>
    {% endfor %}
  </defaults>
</qgis>
