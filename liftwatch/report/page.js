// Draws an experiment's charts when they near the screen, and again when a control changes.
(() => {
  const { specs, panels } = JSON.parse(document.getElementById("charts").textContent);
  const forms = [...document.querySelectorAll("form.charts")];
  const drawn = new Map();

  // `ast` interprets Vega's expressions, since the page's security policy allows no eval.
  const options = { actions: false, ast: true, renderer: "svg" };

  function fill(kind, panel, arm, by, conjugate) {
    const parameters = Object.entries({ ...panel.parameters, conjugate });
    return structuredClone({
      ...specs[kind][by],
      width: "container",
      height: "container",
      params: parameters.map(([name, value]) => ({ name, value })),
      datasets: {
        shown: [panel.series[arm]],
        others: panel.series.filter((_, index) => index !== arm),
        alerts: panel.alerts,
      },
    });
  }

  async function draw(form) {
    const { metric, arm, by, conjugate } = Object.fromEntries(new FormData(form));
    const panel = panels[form.dataset.experiment][metric];
    for (const figure of form.querySelectorAll("figure")) {
      const { kind } = figure.dataset;
      const spec = fill(kind, panel, Number(arm), by, Boolean(conjugate));
      figure.querySelector("figcaption").textContent = panel.titles[arm][kind];
      drawn.get(figure)?.finalize();
      drawn.set(figure, await vegaEmbed(figure.querySelector(".plot"), spec, options));
    }
  }

  const watcher = new IntersectionObserver(
    (entries) => entries.filter((entry) => entry.isIntersecting).forEach(({ target }) => show(target)),
    { rootMargin: "400px" },
  );

  function show(form) {
    watcher.unobserve(form);
    draw(form);
  }

  for (const form of forms) {
    watcher.observe(form);
    form.addEventListener("change", () => show(form));
  }
  addEventListener("beforeprint", () => forms.filter((form) => !form.querySelector("svg")).forEach(show));
})();
