// Draws every [data-chart] with Plotly, in the style sheet's colours. Pages without one never load Plotly.
"use strict";
{
  const plotlyAddress = document.currentScript.dataset.plotly;
  let plotly;

  const draw = (element) => {
    const style = getComputedStyle(element);
    const colour = (name) => style.getPropertyValue(`--${name}`).trim();
    const { data, layout } = JSON.parse(element.dataset.chart);
    const traces = data.map(({ tone, links, ...trace }) => {
      const color = colour(tone);
      const marker = { color, ...trace.marker };
      return { cliponaxis: false, ...trace, marker, line: { color, width: 2.5, ...trace.line } };
    });
    const axis = (given, values) => ({
      gridcolor: colour("line"),
      zeroline: false,
      automargin: true,
      fixedrange: true,
      ticklabelstandoff: 6,
      // Left to itself, Plotly puts ticks between small whole numbers.
      ...(given.tickformat === ",d" && values.every((value) => value < 5) && { dtick: 1 }),
      ...given,
      title: { font: { size: 11.5 }, standoff: 8, ...given.title },
    });
    const text = { family: style.fontFamily, size: 11.5 };
    Plotly.react(
      element,
      traces,
      {
        paper_bgcolor: "rgba(0,0,0,0)",
        plot_bgcolor: "rgba(0,0,0,0)",
        font: { ...text, color: colour("muted") },
        margin: { t: 8, r: 16, b: 8, l: 8 },
        barcornerradius: 2,
        // The page has its own legend, which wraps where Plotly's would squeeze the chart.
        showlegend: false,
        hoverlabel: {
          bgcolor: colour("card"),
          bordercolor: colour("line"),
          font: { ...text, color: colour("text") },
          namelength: -1,
        },
        ...layout,
        // A chart's shapes are bands that shade a range of x.
        shapes: (layout.shapes ?? []).map((band) => ({
          type: "rect",
          layer: "below",
          yref: "paper",
          y0: 0,
          y1: 1,
          fillcolor: colour("neutral"),
          line: { width: 0 },
          ...band,
        })),
        xaxis: axis(layout.xaxis, data.flatMap((trace) => trace.x)),
        yaxis: axis(layout.yaxis, data.flatMap((trace) => trace.y)),
      },
      { displayModeBar: false, responsive: true, showTips: false },
    );
    element.removeAllListeners("plotly_click");
    element.on("plotly_click", ({ points: [point] }) => {
      const address = data[point.curveNumber].links?.[point.pointIndex];
      if (address) location.assign(address);
    });
  };

  const drawAll = async () => {
    for (const entry of document.querySelectorAll("[data-tone]")) {
      entry.style.setProperty("--tone", `var(--${entry.dataset.tone})`);
    }
    const charts = document.querySelectorAll("[data-chart]");
    if (!charts.length) return;
    plotly ??= new Promise((onload) => {
      document.head.append(Object.assign(document.createElement("script"), { src: plotlyAddress, onload }));
    });
    await plotly;
    charts.forEach(draw);
  };
  drawAll();
  for (const event of ["themechange", "chartsadded"]) addEventListener(event, drawAll);
}
