//! A mirrored store in memory, for tests in the process.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::pace::{Pacers, Quota};
use super::target::MirrorStore;
use super::{Found, Listed, Listing, MirrorError, OpenMirror, Result, Tags, Target, Write, limits};
use crate::policy::{Layout, Mirror};

/// Sees each call first, with the value if it writes one. It may delay the call, or fail it.
pub type Interceptor = Arc<dyn Fn(Option<&str>) -> BoxFuture<'static, Result<()>> + Send + Sync>;

#[derive(Clone)]
pub struct MemoryMirrors {
    /// Values by name.
    pub entries: Arc<Mutex<BTreeMap<String, String>>>,
    pub interceptor: Interceptor,
}

struct Opened {
    shared: MemoryMirrors,
    layout: Layout,
    tags: Tags,
    quota: Arc<Quota>,
}

#[async_trait]
impl OpenMirror for MemoryMirrors {
    async fn open(&self, mirror: &Mirror, consumer: &str) -> Target {
        let tags = Tags::new("test", consumer, &mirror.layout.tags);
        let (layout, quota) = (mirror.layout.clone(), Pacers::new(1).quota(String::new(), 10, 3));
        let store = Box::new(Opened { shared: self.clone(), layout, tags: tags.clone(), quota });
        Target { mirror: mirror.clone(), tags, store }
    }
}

#[async_trait]
impl MirrorStore for Opened {
    fn quota(&self) -> &Quota {
        &self.quota
    }

    async fn list(&self) -> Result<Listing> {
        (self.shared.interceptor)(None).await?;
        let listed = |(name, value): (&String, &String)| {
            let listed = Listed::new(Some(crate::digest::of(value)), Some(true));
            Some((limits::slot(&self.layout, name)?, listed))
        };
        Ok(self.shared.entries.lock().iter().filter_map(listed).collect())
    }

    async fn find(&self, name: &str) -> Result<Option<Found>> {
        (self.shared.interceptor)(None).await?;
        let exists = self.shared.entries.lock().contains_key(name);
        Ok(exists.then(|| self.tags.judge(self.tags.all.clone(), String::new())))
    }

    async fn write(&self, name: &str, write: Write<'_>) -> Result<()> {
        let value = match write {
            Write::Create(value) | Write::Overwrite(value, _) => Some(value),
            Write::Tag | Write::Delete(_) => None,
        };
        (self.shared.interceptor)(value).await?;
        let mut entries = self.shared.entries.lock();
        match write {
            Write::Create(_) if entries.contains_key(name) => {
                return Err(MirrorError::Failed("the name is taken".into()));
            }
            Write::Delete(_) => drop(entries.remove(name)),
            _ => entries.extend(value.map(|value| (name.to_owned(), value.to_owned()))),
        }
        Ok(())
    }
}
