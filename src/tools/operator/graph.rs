//! Where the steps of a workflow stand in its graph, and how its edges pass between them.

use std::sync::Arc;

use dagre::graph::{Graph, GraphOptions};
use dagre::{EdgeLabel, LayoutOptions, NodeLabel, RankDir};
use schemars::JsonSchema;
use serde::Serialize;

use super::dashboard::{OfBatch, stages};
use crate::error::Result;
use crate::pipeline::{Call, Effect, Tool, Toolset};
use crate::sync::blocking;

/// A larger graph is slow to lay out and of no use to a reader, who gets the steps as a table.
const MOST_STEPS: usize = 60;
const MOST_EDGES: usize = 120;
const BOX_HEIGHT: f64 = 56.0;
const BETWEEN_BOXES: f64 = 18.0;
const BETWEEN_EDGES: f64 = 12.0;

pub fn tools() -> Vec<Tool> {
    vec![Tool::immediate("operator/graph", Toolset::Operator, Effect::Reads, graph)]
}

/// Heights are in pixels. The page chooses the width of the columns, by the names in them.
#[derive(Default, Serialize, JsonSchema)]
struct Layout {
    box_height: f64,
    /// One for each step, or none if there are too many.
    boxes: Vec<Place>,
    edges: Vec<Edge>,
}

#[derive(Serialize, JsonSchema)]
struct Place {
    column: usize,
    middle: f64,
}

#[derive(Serialize, JsonSchema)]
struct Edge {
    from: usize,
    to: usize,
    /// For each column that it crosses, a height at which no box stands.
    lanes: Vec<f64>,
}

/// It blocks.
fn lay_out(steps: usize, edges: &[(usize, usize)]) -> Layout {
    let mut graph = Graph::with_options(GraphOptions { directed: true, multigraph: true, compound: true });
    for step in 0..steps {
        graph.set_node(step.to_string(), Some(NodeLabel { width: 100.0, height: BOX_HEIGHT, ..NodeLabel::default() }));
    }
    for (from, to) in edges {
        graph.set_edge(from.to_string(), to.to_string(), Some(EdgeLabel::default()), None);
    }
    let options =
        LayoutOptions { rankdir: RankDir::LR, nodesep: BETWEEN_BOXES, edgesep: BETWEEN_EDGES, ..Default::default() };
    dagre::layout(&mut graph, Some(options));

    let centre = |step: usize| graph.node(&step.to_string()).and_then(|node| node.x.zip(node.y)).unwrap_or_default();
    let mut columns: Vec<_> = (0..steps).map(|step| centre(step).0.round() as i64).collect();
    columns.sort_unstable();
    columns.dedup();
    let column_at = |x: f64| columns.binary_search(&(x.round() as i64)).ok();
    let place = |(x, middle)| Place { column: column_at(x).unwrap_or_default(), middle };
    let edge = |&(from, to): &(usize, usize)| {
        let points = graph.edge(&from.to_string(), &to.to_string(), None).map_or(&[][..], |edge| &edge.points);
        // The first and the last are on the two boxes.
        let between = points.get(1..points.len().saturating_sub(1)).unwrap_or_default();
        let lanes = between.iter().filter(|point| column_at(point.x).is_some()).map(|point| point.y);
        Edge { from, to, lanes: lanes.collect() }
    };
    Layout {
        box_height: BOX_HEIGHT,
        boxes: (0..steps).map(centre).map(place).collect(),
        edges: edges.iter().map(edge).collect(),
    }
}

async fn graph(call: Arc<Call>, batch: OfBatch) -> Result<Layout> {
    let steps = stages(call, batch).await?.stages;
    let edges: Vec<_> =
        steps.iter().enumerate().flat_map(|(to, step)| step.after.iter().map(move |from| (*from, to))).collect();
    if steps.is_empty() || steps.len() > MOST_STEPS || edges.len() > MOST_EDGES {
        return Ok(Layout::default());
    }
    blocking(move || Ok(lay_out(steps.len(), &edges))).await
}
